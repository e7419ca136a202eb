# NAME.busy.BACKEND runs the tests of NAME_test beside the load of tests/support/harness/load.c.
# SLEY_TEST_BUSY=N picks one test in N at random, which keeps the suite short.
function(sley_add_busy_test name)
    set(one_in 3)
    if(SLEY_SANITIZE)
        set(one_in 8)
    endif()
    sley_add_test(${name}.busy ${name}_test)
    foreach(backend IN LISTS SLEY_BACKENDS)
        set_property(TEST ${name}.busy.${backend} APPEND PROPERTY
            ENVIRONMENT SLEY_TEST_BUSY=${one_in})
        set_property(TEST ${name}.busy.${backend} APPEND PROPERTY LABELS busy)
    endforeach()
endfunction()

foreach(name
        close copy layer pipe tcp unix_stream stream_file stream_layered stream_pair stream_pipe
        stream_tcp4 stream_unix
        udp unix_datagram demux frames drain peer_gone
        cancel cancel_core cancel_sharing cancel_socket cancel_stream)
    sley_add_busy_test(${name})
endforeach()
