# The simulation's own tests, and the behaviour tests on it.
add_executable(sim_test sim_test.c aggregator_trial.c
    ${PROJECT_SOURCE_DIR}/examples/aggregator/server.c)
sley_compile_settings(sim_test)
target_link_libraries(sim_test PRIVATE sley-test-support)
add_test(NAME sim COMMAND sim_test)
set_tests_properties(sim PROPERTIES TIMEOUT ${SLEY_TEST_TIMEOUT}
    ENVIRONMENT "SLEY_BACKEND=epoll;SLEY_SEED=")

add_executable(search_test search_test.c aggregator_trial.c
    ${PROJECT_SOURCE_DIR}/examples/aggregator/server.c)
sley_compile_settings(search_test)
target_link_libraries(search_test PRIVATE sley-test-support)
add_test(NAME search COMMAND search_test)
set_tests_properties(search PROPERTIES TIMEOUT ${SLEY_TEST_TIMEOUT}
    ENVIRONMENT "SLEY_BACKEND=epoll;SLEY_SEED=")

add_executable(sim_threads_test sim_threads_test.c)
sley_compile_settings(sim_threads_test)
target_link_libraries(sim_threads_test PRIVATE sley-test-support)
add_test(NAME sim_threads COMMAND sim_threads_test)
set_tests_properties(sim_threads PROPERTIES TIMEOUT ${SLEY_TEST_TIMEOUT}
    ENVIRONMENT "SLEY_BACKEND=epoll;SLEY_SEED=")

set(last_seed 16)
if(SLEY_SANITIZE)
    set(last_seed 4)
endif()

# NAME.sim.SEED runs the tests of NAME_test.c that can be simulated, and fails if there is none.
# Every test of close, demux, listener and tcp needs the kernel's sockets.
set(programs
    active addr blocking cancel channel combinator cond connect copy cross_thread executor file
    frames future handler keyed_wait layer library loop monitor own_op pool scope semaphore serve
    sleep strand stream_layered stream_pair stream_stacked stream_tcp4 stream_tcp6 task teardown
    timer permit_queue udp unix_datagram unix_stream wall_clock)
foreach(name IN LISTS programs)
    foreach(seed RANGE 1 ${last_seed})
        add_test(NAME ${name}.sim.${seed} COMMAND ${name}_test)
        set_tests_properties(${name}.sim.${seed} PROPERTIES LABELS sim TIMEOUT ${SLEY_TEST_TIMEOUT}
            ENVIRONMENT "SLEY_BACKEND=sim;SLEY_SEED=${seed}")
    endforeach()
endforeach()
