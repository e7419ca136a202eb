# Builds the optional libraries in ext/, and finds what they and the examples depend on.
include(CheckCSourceCompiles)
include(CheckSymbolExists)
find_package(PkgConfig QUIET)

# sley_find(VARIABLE WHO NEED...): a NEED is a target, or a pkg-config module such as libcurl>=7.88.
# VARIABLE gets what to link with. If a NEED is missing it is empty, and WHO is reported as left out.
function(sley_find variable who)
    set(${variable} "" PARENT_SCOPE)
    set(targets "")
    foreach(need IN LISTS ARGN)
        string(REGEX REPLACE "[<>=].*" "" name ${need})
        if(TARGET ${name} AND name MATCHES "^sley")
            list(APPEND targets ${name})
            continue()
        endif()
        if(NOT name MATCHES "^sley")
            _sley_find_module(${name} ${need})
        endif()
        if(TARGET sley-found-${name})
            list(APPEND targets sley-found-${name})
        elseif(SLEY_REQUIRE_ALL AND NOT WIN32)
            message(FATAL_ERROR "${who} needs ${need}, which was not found.")
        else()
            message(STATUS "${who} is left out: it needs ${need}, which was not found")
            return()
        endif()
    endforeach()
    set(${variable} ${targets} PARENT_SCOPE)
endfunction()

# sley_find_plain(LIBRARY HEADER FUNCTION) lets a NEED name a library with no pkg-config module.
function(sley_find_plain library header function)
    set(CMAKE_REQUIRED_QUIET ON)
    set(CMAKE_REQUIRED_LIBRARIES ${library})
    check_symbol_exists(${function} ${header} SLEY_${library}_LINKS)
    if(SLEY_${library}_LINKS)
        add_library(sley-found-${library} INTERFACE IMPORTED GLOBAL)
        target_link_libraries(sley-found-${library} INTERFACE ${library})
    else()
        unset(SLEY_${library}_LINKS CACHE) # It may be installed by the next run.
    endif()
endfunction()

# sley_add_extension(NAME DESCRIPTION text NEEDS module... [USES library...] [TESTS_NEED need...])
#
# Makes the library NAME of src/*.c and include/ beside the calling file, and a test of each
# tests/NAME_test.c. Tests may use the modules directly. TESTS_NEED may name any other extension.
function(sley_add_extension name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION" "NEEDS;USES;TESTS_NEED")
    sley_find(found ${name} sley ${arg_USES} ${arg_NEEDS})
    if(NOT found)
        return()
    endif()
    # Plain flags rather than targets, so that the installed package needs no pkg-config.
    set(link "")
    set(include "")
    foreach(target IN LISTS found)
        if(target MATCHES "^sley-found-")
            get_property(link_flags TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
            get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
            list(APPEND link ${link_flags})
            list(APPEND include ${folders})
        endif()
    endforeach()
    list(TRANSFORM arg_NEEDS REPLACE "([<>=]+)" " \\1 " OUTPUT_VARIABLE requires)
    file(GLOB sources CONFIGURE_DEPENDS src/*.c)
    sley_add_library(${name} DESCRIPTION "${arg_DESCRIPTION}" SOURCES ${sources} USES sley ${arg_USES}
        SYSTEM_INCLUDE ${include} LINK ${link} ${SLEY_SYSTEM_LIBRARIES}
        REQUIRES_PRIVATE ${requires})

    if(TARGET sley-test-support)
        # Deferred until every extension is known. EVAL fixes the arguments now.
        cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${sley_SOURCE_DIR}]]
            CALL _sley_add_extension_tests ${name} [[${CMAKE_CURRENT_SOURCE_DIR}/tests]]
            ${found} ${arg_TESTS_NEED})")
    endif()
endfunction()

# Each tests/*.c that is no test of its own is linked into them all.
function(_sley_add_extension_tests name folder)
    sley_find(found "The tests of ${name}" ${name} ${ARGN})
    if(NOT found)
        return()
    endif()
    file(GLOB shared CONFIGURE_DEPENDS ${folder}/*.c)
    list(FILTER shared EXCLUDE REGEX "_test\\.c$")
    add_library(${name}-test-support INTERFACE)
    target_sources(${name}-test-support INTERFACE ${shared})
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${sley_BINARY_DIR}/tests)
    sley_add_test_programs(${folder} ${name}-test-support ${found})
endfunction()

# A module counts only if it links: pkg-config also reports the host's to a cross compiler.
function(_sley_find_module name need)
    if(TARGET sley-found-${name} OR NOT PKG_CONFIG_FOUND)
        return()
    endif()
    string(MAKE_C_IDENTIFIER SLEY_${name} module)
    pkg_check_modules(${module} QUIET ${need})
    if(NOT ${module}_FOUND)
        return()
    endif()
    set(CMAKE_REQUIRED_QUIET ON)
    set(CMAKE_REQUIRED_LIBRARIES ${${module}_LDFLAGS})
    check_c_source_compiles("int main(void) { return 0; }" ${module}_LINKS)
    if(${module}_LINKS)
        add_library(sley-found-${name} INTERFACE IMPORTED GLOBAL)
        target_include_directories(sley-found-${name} INTERFACE ${${module}_INCLUDE_DIRS})
        # Only from a full path does CMake learn where a library outside the system's folders is.
        set(link ${${module}_LDFLAGS})
        if(${module}_LIBRARY_DIRS)
            set(link ${${module}_LINK_LIBRARIES} ${${module}_LDFLAGS_OTHER})
        endif()
        target_link_libraries(sley-found-${name} INTERFACE ${link})
    endif()
endfunction()
