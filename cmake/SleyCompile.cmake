# Sets the language, warnings and sanitizers of sley's own targets, and of no other.
include(CheckCCompilerFlag)

# Without stack probes a large frame can jump over a task's guard, so users get this flag too.
check_c_compiler_flag("-Werror -fstack-clash-protection" SLEY_HAVE_STACK_PROBES)
set(SLEY_USER_FLAGS "")
if(SLEY_HAVE_STACK_PROBES)
    set(SLEY_USER_FLAGS -fstack-clash-protection)
endif()

# A program that links sley statically keeps its branch protection only if sley has it too.
# These come first, so that a packager's own flags have the last word.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    string(PREPEND CMAKE_C_FLAGS "-mbranch-protection=bti ")
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    string(PREPEND CMAKE_C_FLAGS "-fcf-protection=branch ")
endif()

function(sley_compile_settings target)
    set_target_properties(${target} PROPERTIES
        C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
    if(WIN32)
        # Windows 10, without the parts of windows.h that take everyday words for their names.
        target_compile_definitions(${target} PRIVATE _WIN32_WINNT=0x0A00 NOGDI NOUSER NOSERVICE)
        # Nor its vector intrinsics, which take more than half of the time to compile a file.
        target_compile_definitions(${target} PRIVATE __X86INTRIN_H)
    else()
        target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    endif()

    # Vectorising merges two pointer loads into one, which stalls if they were just stored apart.
    set(flags -Wall -Wextra -Wconversion -fno-tree-slp-vectorize ${SLEY_USER_FLAGS})
    if(WIN32) # Winsock's lengths and families are signed.
        list(APPEND flags -Wno-sign-conversion -Wno-sign-compare)
    endif()
    if(SLEY_WERROR)
        list(APPEND flags -Werror)
    endif()
    if(SLEY_SANITIZE)
        list(APPEND flags
            -fsanitize=${SLEY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
        target_link_options(${target} PRIVATE -fsanitize=${SLEY_SANITIZE})
    endif()
    if(SLEY_COVERAGE)
        target_link_options(${target} PRIVATE --coverage)
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")
endfunction()

# Enables C++ in the calling folder, or else leaves the rest of that folder out. SUBJECT is plural.
macro(sley_need_cxx subject standard)
    include(CheckLanguage)
    check_language(CXX)
    if(NOT CMAKE_CXX_COMPILER)
        if(SLEY_REQUIRE_ALL)
            message(FATAL_ERROR "${subject} need a C++ compiler, and none was found.")
        endif()
        message(STATUS "${subject} are left out: they need a C++ compiler, and none was found")
        return()
    endif()
    enable_language(CXX)
    set(CMAKE_CXX_STANDARD ${standard})
    set(CMAKE_CXX_EXTENSIONS OFF)
endmacro()
