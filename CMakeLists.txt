# Builds libsley, the libraries in ext/, the examples and the tests.
cmake_minimum_required(VERSION 3.21)
file(STRINGS include/sley/base.h version REGEX "^#define SLEY_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(sley VERSION ${version} DESCRIPTION "A concurrency runtime for C" LANGUAGES C ASM)

option(SLEY_URING "Build the io_uring back end if liburing 2.3 or later is found" ON)
option(SLEY_LTO "Optimise release builds of the shared libraries at link time (gcc)" ON)
option(SLEY_COVERAGE "Count the lines and branches that the libraries run, for gcov" OFF)
option(SLEY_WERROR "Treat compiler warnings as errors" OFF)
option(SLEY_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(SLEY_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(SLEY_REQUIRE_ALL "Fail, rather than leave out what lacks a dependency" OFF)
set(SLEY_REFERENCE "" CACHE PATH "A reference from scripts/reference.sh, to be installed too")
set(SLEY_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(platform linux)
    set(other_platform windows)
elseif(MINGW AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
    set(platform windows)
    set(other_platform linux)
else()
    message(FATAL_ERROR "sley is built for Linux, or for Windows with clang and MinGW. "
        "This build is for ${CMAKE_SYSTEM_NAME}, with ${CMAKE_C_COMPILER_ID}.")
endif()

if(PROJECT_IS_TOP_LEVEL)
    option(BUILD_TESTING "Build the tests, which need cmocka and python3" ON)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Type of build" FORCE)
    endif()
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(SleyCompile)
include(SleyExtension)
include(SleyLibrary)
include(SleyTest)

if(WIN32)
    set(SLEY_SYSTEM_LIBRARIES ws2_32 iphlpapi ntdll synchronization)
else()
    set(THREADS_PREFER_PTHREAD_FLAG ON)
    find_package(Threads REQUIRED)
    set(SLEY_SYSTEM_LIBRARIES Threads::Threads)
endif()

set(SLEY_HAVE_URING FALSE)
if(SLEY_URING AND NOT WIN32)
    find_package(Liburing)
    set(SLEY_HAVE_URING ${Liburing_FOUND})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c src/*.S)
list(FILTER sources EXCLUDE REGEX "/src/platform/${other_platform}/")
if(WIN32)
    set(SLEY_BACKENDS iocp)
    # These need the part of windows.h that NOUSER leaves out.
    set_source_files_properties(src/platform/windows/io/names.c src/platform/windows/io/tcp_table.c
                                PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    set(uring "")
elseif(SLEY_HAVE_URING)
    set(SLEY_BACKENDS io_uring epoll)
    set(uring LINK Liburing::Liburing REQUIRES_PRIVATE liburing DEFINE SLEY_HAVE_URING)
else()
    set(SLEY_BACKENDS epoll)
    set(uring "")
    list(FILTER sources EXCLUDE REGEX "/src/platform/linux/backend/uring[^/]*\\.c$")
endif()
list(JOIN SLEY_BACKENDS ", " backends)
message(STATUS "sley back ends: ${backends}")

sley_add_library(sley
    DESCRIPTION "${PROJECT_DESCRIPTION}"
    STATIC_NAME static
    SOURCES ${sources}
    INCLUDE ${PROJECT_SOURCE_DIR}/src
    LINK ${SLEY_SYSTEM_LIBRARIES}
    ${uring})
if(WIN32)
    target_compile_options(sley-objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fms-extensions>)
    # Set on each file, since the precompiled header would swallow the pragma.
    list(FILTER sources INCLUDE REGEX "\\.c$")
    set_source_files_properties(${sources} PROPERTIES
        COMPILE_OPTIONS "-Wp,-include,platform/windows/host/own_code.h")
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()

file(GLOB extensions CONFIGURE_DEPENDS ext/*/CMakeLists.txt)
foreach(extension IN LISTS extensions)
    cmake_path(GET extension PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()

if(TARGET sley-test-support)
    add_subdirectory(tests/cancel) # It has rows for the extensions.
    add_subdirectory(tests/fail) # After the extensions, which it covers too.
    add_subdirectory(tests/sim/servers) # One of them needs sley-tls.
    if(TARGET sley-web)
        add_subdirectory(tests/cpp/web)
    endif()
endif()

if(SLEY_EXAMPLES)
    add_subdirectory(examples)
    add_subdirectory(examples/cpp)
    if(TARGET sley-test-support)
        sley_add_test_scripts(${PROJECT_SOURCE_DIR}/tests/examples)
    endif()
    if(PROJECT_IS_TOP_LEVEL)
        add_subdirectory(tests/soak)
    endif()
endif()

if(SLEY_INSTALL)
    sley_install_package()
    if(PROJECT_IS_TOP_LEVEL)
        include(SleyPackages)
    endif()
endif()
