# A toolchain file: builds for Windows on x86-64 with clang, and runs programs under Wine.
#
# SLEY_WINDOWS_TOOLS is the folder that scripts/windows/tools.sh has filled. It is taken from the
# environment, and is build/windows-tools by default.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH sley_root)
if(NOT SLEY_WINDOWS_TOOLS)
    set(SLEY_WINDOWS_TOOLS $ENV{SLEY_WINDOWS_TOOLS})
endif()
if(NOT SLEY_WINDOWS_TOOLS)
    set(SLEY_WINDOWS_TOOLS ${sley_root}/build/windows-tools)
endif()
set(SLEY_WINDOWS_TOOLS ${SLEY_WINDOWS_TOOLS} CACHE PATH "Where MinGW and Wine are")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SLEY_WINDOWS_TOOLS)

file(GLOB sley_gcc ${SLEY_WINDOWS_TOOLS}/mingw/lib/gcc/x86_64-w64-mingw32/*)
if(NOT sley_gcc)
    message(FATAL_ERROR "${SLEY_WINDOWS_TOOLS} holds no MinGW. ./dev windows installs it.")
endif()

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER clang)
set(CMAKE_CXX_COMPILER clang++)
set(CMAKE_ASM_COMPILER clang)
# Debian has llvm-windres only beside the file that llvm-rc leads to.
find_program(sley_rc llvm-rc REQUIRED)
file(REAL_PATH ${sley_rc} sley_rc)
cmake_path(REPLACE_FILENAME sley_rc llvm-windres OUTPUT_VARIABLE CMAKE_RC_COMPILER)
foreach(language C CXX ASM)
    set(CMAKE_${language}_COMPILER_TARGET x86_64-w64-windows-gnu)
endforeach()
# Without a sysroot, clang finds the headers of Linux.
set(CMAKE_SYSROOT ${SLEY_WINDOWS_TOOLS}/mingw/x86_64-w64-mingw32/sysroot/usr)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES
    ${sley_gcc}/include/c++ ${sley_gcc}/include/c++/x86_64-w64-mingw32)
# Debian 12's clang 14 cannot compile <format> or the consteval functions in this libstdc++'s <chrono>.
add_compile_definitions("$<$<COMPILE_LANGUAGE:CXX>:_GLIBCXX_CHRONO_IO_H;consteval=constexpr>")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -L${sley_gcc} -static")

set(CMAKE_FIND_ROOT_PATH cmocka libraries/Library nghttp2 c-ares libpq)
list(TRANSFORM CMAKE_FIND_ROOT_PATH PREPEND ${SLEY_WINDOWS_TOOLS}/)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
list(JOIN CMAKE_FIND_ROOT_PATH /lib/pkgconfig: sley_modules)
set(ENV{PKG_CONFIG_LIBDIR} ${sley_modules}/lib/pkgconfig)

set(CMAKE_CROSSCOMPILING_EMULATOR ${sley_root}/scripts/windows/wine.sh ${SLEY_WINDOWS_TOOLS})
