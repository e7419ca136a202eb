# Builds each NAME_test.cpp, where there is a C++ compiler, and checks the headers as C++.
sley_need_cxx("The C++ tests" 17)
sley_add_test_programs(${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(coro_test no_exceptions_test PROPERTIES CXX_STANDARD 20)
target_compile_options(no_exceptions_test PRIVATE -fno-exceptions)

set(kind SHARED)
if(WIN32) # sley is static there, and a DLL would have a copy of its own.
    set(kind STATIC)
    set(runtime stdc++ pthread)
endif()

# Through this library the cancel table and the random programs, which are C, run coroutines.
add_library(sley-test-coroutines ${kind} stepper.cpp)
sley_compile_settings(sley-test-coroutines)
set_target_properties(sley-test-coroutines PROPERTIES CXX_STANDARD 20)
target_link_libraries(sley-test-coroutines PRIVATE sley::sley ${runtime})
target_compile_definitions(sley-test-coroutines INTERFACE SLEY_TEST_COROUTINES)

add_library(plug_in MODULE EXCLUDE_FROM_ALL plug_in.cpp)
target_link_libraries(plug_in PRIVATE sley::sley)
target_compile_definitions(plug_in_test PRIVATE PLUG_IN="$<TARGET_FILE:plug_in>")
add_dependencies(plug_in_test plug_in)

if(WIN32)
    add_library(windows_first OBJECT ../windows/windows_first.c)
    target_compile_options(windows_first PRIVATE -Wall -Wextra -Werror)
    target_link_libraries(windows_first PRIVATE sley::sley)
    return()
endif()
foreach(compiler g++ clang++)
    add_test(NAME cpp_headers.${compiler} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/headers.sh ${compiler})
    set_tests_properties(cpp_headers.${compiler} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120)
endforeach()
