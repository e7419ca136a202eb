# Registers tests with CTest, once for each back end.

# Where scripts/unpack_servers.sh has put the servers that tests start.
set(SLEY_SERVERS $ENV{SLEY_SERVERS})
if(NOT SLEY_SERVERS)
    set(SLEY_SERVERS ${PROJECT_SOURCE_DIR}/build/servers)
endif()

# An emulator needs longer. The harness reads the same variable for its watchdog.
set(SLEY_TEST_TIMEOUT 120)
if(SLEY_SANITIZE STREQUAL "thread")
    set(SLEY_TEST_TIMEOUT 240)
endif()
if(WIN32) # As in tests/support/windows/guard.c.
    set(SLEY_TEST_TIMEOUT 480)
endif()
if(DEFINED ENV{SLEY_TEST_SLOWDOWN})
    math(EXPR SLEY_TEST_TIMEOUT "${SLEY_TEST_TIMEOUT} * $ENV{SLEY_TEST_SLOWDOWN}")
endif()

# The programs that are not built for this system: those with a line "PROGRAM * reason".
set(SLEY_PROGRAMS_LEFT_OUT "")
if(WIN32)
    set(left_out ${PROJECT_SOURCE_DIR}/tests/windows/left_out.txt)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${left_out})
    file(STRINGS ${left_out} SLEY_PROGRAMS_LEFT_OUT REGEX "^[a-z0-9_]+ \\* ")
    list(TRANSFORM SLEY_PROGRAMS_LEFT_OUT REPLACE " .*" "")
endif()

# For a test that has been added, and whose program is NAME_test.
function(sley_leave_out_test name reason)
    message(STATUS "The test ${name} is left out: ${reason}")
    set_target_properties(${name}_test PROPERTIES EXCLUDE_FROM_ALL TRUE)
    foreach(backend IN LISTS SLEY_BACKENDS)
        set_tests_properties(${name}.${backend} PROPERTIES DISABLED TRUE)
    endforeach()
endfunction()

# sley_add_test(NAME COMMAND...) makes NAME.BACKEND for each one. Exit status 77 means skipped.
function(sley_add_test name)
    set(places SLEY_EXAMPLES=${sley_BINARY_DIR}/examples SLEY_SERVERS=${SLEY_SERVERS}
        SLEY_SANITIZE=${SLEY_SANITIZE})
    if(WIN32)
        list(JOIN CMAKE_CROSSCOMPILING_EMULATOR | wine)
        list(APPEND places SLEY_WINE=${wine})
    endif()
    foreach(backend IN LISTS SLEY_BACKENDS)
        add_test(NAME ${name}.${backend} COMMAND ${ARGN})
        set_tests_properties(${name}.${backend} PROPERTIES
            ENVIRONMENT "SLEY_BACKEND=${backend};${places}"
            LABELS ${backend} SKIP_RETURN_CODE 77 TIMEOUT ${SLEY_TEST_TIMEOUT})
        if(ARGV1 IN_LIST SLEY_PROGRAMS_LEFT_OUT)
            set_tests_properties(${name}.${backend} PROPERTIES DISABLED TRUE)
            if(TARGET ${ARGV1})
                set_target_properties(${ARGV1} PROPERTIES EXCLUDE_FROM_ALL TRUE)
            endif()
        endif()
    endforeach()
endfunction()

# sley_add_test_programs(FOLDER LIBRARY...) makes a cmocka test of each FOLDER/NAME_test.c(pp).
function(sley_add_test_programs folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.c ${folder}/*_test.cpp)
    foreach(source IN LISTS sources)
        cmake_path(GET source STEM program)
        add_executable(${program} ${source})
        sley_compile_settings(${program})
        target_link_libraries(${program} PRIVATE sley-test-support ${ARGN})
        string(REGEX REPLACE "_test$" "" name ${program})
        sley_add_test(${name} ${program})
    endforeach()
endfunction()

# sley_add_test_scripts(FOLDER) makes a test of each FOLDER/NAME_test.py,
# unless the example NAME was left out.
function(sley_add_test_scripts folder)
    file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*_test.py)
    foreach(script IN LISTS scripts)
        cmake_path(GET script STEM stem)
        string(REGEX REPLACE "_test$" "" name ${stem})
        if(NOT name IN_LIST SLEY_EXAMPLES_LEFT_OUT)
            sley_add_test(example_${name} ${SLEY_PYTHON} -B ${script})
        endif()
    endforeach()
endfunction()
