# The servers of the tutorial and of examples/ on the simulation, each from its own source.
sley_find(libraries "The test of whole servers" sley sley-tls)
if(NOT libraries)
    return()
endif()

set(tutorial ${PROJECT_SOURCE_DIR}/docs/tutorial.md)
add_custom_command(OUTPUT web.c secure.c VERBATIM
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/docs
        ${SLEY_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/tutorial.py ${tutorial} . web secure
    DEPENDS ${tutorial} tutorial.py)
add_custom_command(OUTPUT cert.pem key.pem VERBATIM
    COMMAND openssl req -x509 -newkey ed25519 -nodes -days 36500 -keyout key.pem -out cert.pem
        -subj /CN=test -addext subjectAltName=DNS:secure.test)

add_executable(servers_test servers_test.c cert.pem)
sley_compile_settings(servers_test)
target_link_libraries(servers_test PRIVATE sley-test-support ${libraries})

foreach(name web secure aggregator cache chat proxy)
    set(example ${PROJECT_SOURCE_DIR}/examples/${name})
    file(GLOB sources CONFIGURE_DEPENDS ${example}.c ${example}/*.c)
    if(NOT sources)
        set(sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
    endif()
    add_library(simulated_${name} OBJECT ${sources})
    sley_compile_settings(simulated_${name})
    target_compile_definitions(simulated_${name} PRIVATE main=${name}_main)
    target_compile_options(simulated_${name} PRIVATE -Wno-missing-prototypes)
    target_link_libraries(simulated_${name} PRIVATE ${libraries})
    target_link_libraries(servers_test PRIVATE simulated_${name})
endforeach()
add_dependencies(simulated_secure simulated_web) # Only one of them may run the script.

# A process for each seed, since a server may keep static variables.
list(GET SLEY_BACKENDS -1 real_backend)
foreach(seed RANGE 1 ${SLEY_LAST_SEED})
    add_test(NAME servers.sim.${seed} COMMAND servers_test)
    set_tests_properties(servers.sim.${seed} PROPERTIES LABELS sim TIMEOUT ${SLEY_TEST_TIMEOUT}
        ENVIRONMENT "SLEY_BACKEND=${real_backend};SLEY_SEED=${seed}")
endforeach()
