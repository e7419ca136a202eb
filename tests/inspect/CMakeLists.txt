# Tests that look at a program from outside.
add_executable(subject subject.c)
sley_compile_settings(subject)
target_link_libraries(subject PRIVATE sley::sley)

set(tools trace)
# valgrind cannot run a sanitized program, whose core file would also be terabytes of shadow.
if(NOT SLEY_SANITIZE AND NOT CMAKE_CROSSCOMPILING AND CMAKE_BUILD_TYPE MATCHES "Deb")
    foreach(tool gdb valgrind)
        find_program(SLEY_TOOL_${tool} ${tool})
        if(SLEY_TOOL_${tool} OR SLEY_REQUIRE_ALL)
            list(APPEND tools ${tool})
        else()
            message(STATUS "No ${tool}, so sley is not tested under it")
        endif()
    endforeach()
endif()
foreach(tool IN LISTS tools)
    sley_add_test(${tool}
        ${SLEY_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${tool}_test.py $<TARGET_FILE:subject>)
endforeach()
foreach(backend IN LISTS SLEY_BACKENDS) # For support.py, which knows how to run a program for Windows.
    set_property(TEST trace.${backend} APPEND PROPERTY
        ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/examples)
endforeach()
