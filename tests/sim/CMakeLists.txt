# The simulation's own tests, and the behaviour tests on it.
list(GET SLEY_BACKENDS -1 real_backend)
foreach(name sim search sim_threads surroundings)
    add_executable(${name}_test ${name}_test.c)
    sley_compile_settings(${name}_test)
    target_link_libraries(${name}_test PRIVATE sley-test-support)
    add_test(NAME ${name} COMMAND ${name}_test)
    set_tests_properties(${name} PROPERTIES TIMEOUT ${SLEY_TEST_TIMEOUT}
        ENVIRONMENT "SLEY_BACKEND=${real_backend};SLEY_SEED=")
endforeach()
foreach(program sim_test search_test)
    target_sources(${program} PRIVATE
        aggregator_trial.c ${PROJECT_SOURCE_DIR}/examples/aggregator/server.c)
endforeach()

set(last_seed 8)
if(WIN32 OR SLEY_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(last_seed 2)
endif()
set(SLEY_LAST_SEED ${last_seed} CACHE INTERNAL "")

# NAME.sim.SEED runs the tests of NAME_test.c that can be simulated, and fails if there is none.
function(sley_add_simulated_test name program)
    foreach(seed RANGE 1 ${SLEY_LAST_SEED})
        add_test(NAME ${name}.sim.${seed} COMMAND ${program})
        set_tests_properties(${name}.sim.${seed} PROPERTIES LABELS sim TIMEOUT ${SLEY_TEST_TIMEOUT}
            ENVIRONMENT "SLEY_BACKEND=sim;SLEY_SEED=${seed}")
    endforeach()
endfunction()

set(programs
    active addr blocking cancel channel block_scope combinator context cond copy cross_thread demux_sender executor file
    file_extras broadcast lease rwlock
    frames future handler keyed_wait layer library loop monitor own_op pool scope semaphore
    sleep strand stream_layered stream_pair stream_stacked stream_tcp4 stream_tcp6 task teardown
    timer permit_queue wall_clock drain peer_gone socket_options)
foreach(name IN LISTS programs)
    if(NOT ${name}_test IN_LIST SLEY_PROGRAMS_LEFT_OUT)
        sley_add_simulated_test(${name} ${name}_test)
    endif()
endforeach()

if(WIN32) # The rest stands in for the calls of a POSIX C library.
    return()
endif()

# Tests with raw peers are linked again, as NAME_simulated, with kernel_calls.c in the place of the
# C library's calls. That reaches into sley, so it needs the static library.
add_library(sley-kernel-calls OBJECT kernel_calls.c)
sley_compile_settings(sley-kernel-calls)
target_include_directories(sley-kernel-calls PRIVATE ${PROJECT_SOURCE_DIR}/src
    PUBLIC $<TARGET_PROPERTY:sley-test-support,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(sley-kernel-calls PUBLIC
    sley::static ${CMOCKA_LIBRARY} ${SLEY_SYSTEM_LIBRARIES} ${CMAKE_DL_LIBS} m)
file(STRINGS kernel_calls.c wraps REGEX "^STAND_IN")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernel_calls.c)
list(TRANSFORM wraps REPLACE "^[^,]*, ([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
target_link_options(sley-kernel-calls INTERFACE ${wraps})

set(programs_with_peers
    close connect demux listener pipe resolve resolve_kinds serve signal stream_pipe tcp udp
    unix_datagram unix_stream)
foreach(name IN LISTS programs_with_peers)
    add_executable(${name}_simulated
        $<TARGET_OBJECTS:${name}_test> $<TARGET_OBJECTS:sley-test-objects>)
    add_dependencies(${name}_simulated ${name}_test)
    sley_compile_settings(${name}_simulated)
    target_link_libraries(${name}_simulated PRIVATE sley-kernel-calls)
    sley_add_simulated_test(${name} ${name}_simulated)
endforeach()
