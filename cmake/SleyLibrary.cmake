# Builds and installs a library of sley's: static and shared, with pkg-config and CMake packages.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Each library has two components: NAME, which programs need to run, and NAME-dev.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME sley-dev)
set(SLEY_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/sley)

# Only gcc can put machine code and link-time bytecode into one object.
set(SLEY_FAT_LTO FALSE)
if(SLEY_LTO AND NOT SLEY_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_OBJCOPY
        AND CMAKE_BUILD_TYPE MATCHES "^(Release|RelWithDebInfo)$")
    check_c_compiler_flag("-flto=auto -ffat-lto-objects" SLEY_HAVE_FAT_LTO)
    set(SLEY_FAT_LTO ${SLEY_HAVE_FAT_LTO})
endif()

# sley_add_library(NAME DESCRIPTION text SOURCES file...
#     [STATIC_NAME name]          the static target is sley::name; NAME-static by default
#     [INCLUDE folder...]         private include folders
#     [SYSTEM_INCLUDE folder...]  those of dependencies, whose warnings are not ours
#     [DEFINE macro...]           private macros
#     [LINK target...]            private dependencies
#     [USES name...]              other libraries of sley's that its headers include
#     [REQUIRES_PRIVATE name...]) the pkg-config names of LINK
#
# The shared target is sley::NAME. On Windows that is the static library too: a DLL would be told of
# the process's end only when its other threads are dead, which is too late to flush their streams.
# Public headers are in include/ beside the calling file.
function(sley_add_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg ""
        "DESCRIPTION;STATIC_NAME" "SOURCES;INCLUDE;SYSTEM_INCLUDE;DEFINE;LINK;USES;REQUIRES_PRIVATE")
    if(NOT arg_STATIC_NAME)
        set(arg_STATIC_NAME ${name}-static)
    endif()
    set(headers ${CMAKE_CURRENT_SOURCE_DIR}/include)
    set(objects ${name}-objects)
    set(static ${name}-static)

    add_library(${objects} OBJECT ${arg_SOURCES})
    sley_compile_settings(${objects})
    set_target_properties(${objects} PROPERTIES
        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
    target_compile_definitions(${objects} PRIVATE ${arg_DEFINE})
    # Padding, and an unwind entry for each function's cold part, add 7% of size and no speed.
    set(tight -fno-align-jumps -fno-align-labels -fno-align-loops -fno-reorder-blocks-and-partition)
    if(WIN32) # Reading windows.h takes longer than compiling most files.
        target_precompile_headers(${objects} PRIVATE
            "$<$<COMPILE_LANGUAGE:C>:${sley_SOURCE_DIR}/include/sley/platform.h>")
    else()
        target_compile_options(${objects} PRIVATE
            "$<$<COMPILE_LANG_AND_ID:C,GNU>:${tight}>"
            "$<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition;-fno-plt>"
            "$<$<COMPILE_LANGUAGE:ASM>:-Wa,--noexecstack>")
    endif()
    if(SLEY_COVERAGE)
        target_compile_options(${objects} PRIVATE
            "$<$<COMPILE_LANGUAGE:C>:--coverage;-fprofile-update=atomic;-fprofile-abs-path>")
    endif()
    target_include_directories(${objects} PRIVATE ${headers} ${arg_INCLUDE})
    target_include_directories(${objects} SYSTEM PRIVATE ${arg_SYSTEM_INCLUDE})
    target_link_libraries(${objects} PRIVATE ${arg_LINK} ${arg_USES})

    add_library(${static} STATIC $<TARGET_OBJECTS:${objects}>)
    if(WIN32)
        add_library(${name} INTERFACE)
        target_link_libraries(${name} INTERFACE ${static})
        set(built ${static})
    else()
        add_library(${name} SHARED $<TARGET_OBJECTS:${objects}>)
        set(built ${name} ${static})
    endif()
    add_library(sley::${name} ALIAS ${name})
    add_library(sley::${arg_STATIC_NAME} ALIAS ${static})
    set_target_properties(${static} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${arg_STATIC_NAME})
    foreach(target IN LISTS built)
        sley_compile_settings(${target})
        target_include_directories(${target} INTERFACE
            $<BUILD_INTERFACE:${headers}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
        target_compile_options(${target} INTERFACE
            "$<$<COMPILE_LANGUAGE:C,CXX>:${SLEY_USER_FLAGS}>")
        target_link_libraries(${target} PRIVATE ${arg_LINK})
    endforeach()
    foreach(used IN LISTS arg_USES)
        target_link_libraries(${static} PUBLIC ${used}-static)
    endforeach()
    if(NOT WIN32)
        _sley_link_shared(${name} ${arg_USES})
    endif()
    if(SLEY_INSTALL)
        set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${name}-dev)
        install(TARGETS ${name} ${static} EXPORT ${name}-targets
            LIBRARY COMPONENT ${name} NAMELINK_COMPONENT ${name}-dev ARCHIVE)
        install(EXPORT ${name}-targets NAMESPACE sley:: DESTINATION ${SLEY_PACKAGE_DIR})
        install(DIRECTORY ${headers}/ TYPE INCLUDE)
        set_property(GLOBAL APPEND PROPERTY SLEY_LIBRARIES ${name})
        set_target_properties(${objects} PROPERTIES SLEY_DESCRIPTION "${arg_DESCRIPTION}"
            SLEY_USES "${arg_USES}" SLEY_MODULES "${arg_REQUIRES_PRIVATE}")
        _sley_install_pkg_config(${name}
            "${arg_DESCRIPTION}" "${arg_USES}" "${arg_REQUIRES_PRIVATE}")
    endif()
endfunction()

# Installs what find_package(sley) reads. Call it once, after the last sley_add_library.
function(sley_install_package)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    get_property(libraries GLOBAL PROPERTY SLEY_LIBRARIES)
    configure_package_config_file(${here}/sley-config.cmake.in sley-config.cmake
        INSTALL_DESTINATION ${SLEY_PACKAGE_DIR})
    write_basic_package_version_file(sley-config-version.cmake COMPATIBILITY SameMajorVersion)
    install(FILES
        ${CMAKE_CURRENT_BINARY_DIR}/sley-config.cmake
        ${CMAKE_CURRENT_BINARY_DIR}/sley-config-version.cmake
        ${here}/FindLiburing.cmake
        DESTINATION ${SLEY_PACKAGE_DIR})
    install(FILES ${PROJECT_SOURCE_DIR}/scripts/sley-gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/sley)
    install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC COMPONENT sley)
    install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC FILES_MATCHING REGEX "\\.(md|svg)$")
    if(SLEY_REFERENCE)
        install(DIRECTORY ${SLEY_REFERENCE}/html TYPE DOC)
        install(DIRECTORY ${SLEY_REFERENCE}/man/ TYPE MAN)
    endif()
endfunction()

# _sley_link_shared(NAME USES...)
function(_sley_link_shared name)
    target_link_libraries(${name} PUBLIC ${ARGN})
    # A program's own run path does not help one of these libraries to find another.
    if(ARGN)
        set_property(TARGET ${name} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
    endif()
    # Thread destructors and signal handlers point into sley, so dlclose must leave it mapped, and
    # likewise a plug-in that has linked the static library.
    target_link_options(${name} PRIVATE LINKER:-z,nodelete)
    target_link_options(${name}-static INTERFACE LINKER:-z,nodelete)
    set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    set_target_properties(${name} PROPERTIES
        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
    # Lazy binding would run the dynamic linker on a task's stack and dirty pages of it.
    target_link_options(${name} PRIVATE
        LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions
        LINKER:-z,now,-z,relro,-z,noexecstack)
    # clang leaves a sanitizer's runtime for the program to bring.
    if(NOT SLEY_SANITIZE)
        # Backtraces need the unwinder, which is not worth another library to load.
        target_link_options(${name} PRIVATE LINKER:--no-undefined -static-libgcc)
    endif()
    if(SLEY_FAT_LTO)
        _sley_optimise_at_link_time(${name})
    endif()
endfunction()

# Bytecode is readable by this version of gcc alone, so the archive keeps only the machine code.
function(_sley_optimise_at_link_time name)
    target_compile_options(${name}-objects PRIVATE
        "$<$<COMPILE_LANGUAGE:C>:-flto=auto;-ffat-lto-objects>")
    # Code is generated here, and a packager's -fPIE would otherwise have the last word.
    target_link_options(${name} PRIVATE -flto=auto -fPIC)
    add_custom_command(TARGET ${name}-static POST_BUILD VERBATIM
        COMMAND ${CMAKE_OBJCOPY} -R ".gnu.lto_*" -R ".gnu.debuglto_*" $<TARGET_FILE:${name}-static>)
endfunction()

# Paths are relative to the .pc file, so that `cmake --install --prefix` and moving the tree work.
function(_sley_install_pkg_config name description requires requires_private)
    set(prefix ${CMAKE_INSTALL_PREFIX})
    if(NOT IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR})
        cmake_path(RELATIVE_PATH prefix BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
        set(prefix "\${pcfiledir}/${prefix}")
    endif()
    cmake_path(APPEND libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
    cmake_path(APPEND includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
    list(JOIN requires " " requires)
    list(JOIN requires_private " " requires_private)
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${name}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
