# Builds the aggregator's twin in C++, with the command line, the demo and the tests of the C one.
sley_need_cxx("The examples in C++" 20)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
add_executable(aggregator_cpp aggregator.cpp ../aggregator/demo.c ../aggregator/main.c)
sley_compile_settings(aggregator_cpp)
target_link_libraries(aggregator_cpp PRIVATE sley ${SLEY_SYSTEM_LIBRARIES})

if(TARGET sley-test-support)
    sley_add_test(example_aggregator_cpp ${CMAKE_COMMAND} -E env SLEY_AGGREGATOR=aggregator_cpp
        ${SLEY_PYTHON} -B ${PROJECT_SOURCE_DIR}/tests/examples/aggregator_test.py)
endif()
