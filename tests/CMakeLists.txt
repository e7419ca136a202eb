# Builds and registers the tests. Each SUBJECT/NAME_test.c is one.
find_path(CMOCKA_INCLUDE_DIR cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
find_program(SLEY_PYTHON python3)
if(NOT CMOCKA_INCLUDE_DIR OR NOT CMOCKA_LIBRARY OR NOT SLEY_PYTHON)
    message(FATAL_ERROR "The tests need cmocka and python3. "
        "Install them (./dev test does), or configure with -DBUILD_TESTING=OFF.")
endif()

add_library(sley-test-support INTERFACE)
target_include_directories(sley-test-support INTERFACE . support/${platform} ${CMOCKA_INCLUDE_DIR})
target_link_libraries(sley-test-support INTERFACE
    sley::sley ${CMOCKA_LIBRARY} ${SLEY_SYSTEM_LIBRARIES} ${CMAKE_DL_LIBS} m)
target_compile_definitions(sley-test-support INTERFACE
    SLEY_TEST_SUPPORT="${CMAKE_CURRENT_SOURCE_DIR}/support" SLEY_SERVERS="${SLEY_SERVERS}")
if(WIN32)
    # Threads are winpthreads'. support/windows/system.c counts the descriptors that sley owns.
    target_link_libraries(sley-test-support INTERFACE pthread crypt32)
    target_link_options(sley-test-support INTERFACE
        LINKER:--wrap=sley__fd_own,--wrap=sley__fd_disown,--stack,8388608)
    # support/platform.h declares what tests take from these headers.
    foreach(header arpa/inet glob linux/ipv6 linux/sockios linux/tcp net/if netinet/in netinet/tcp
            poll sys/epoll sys/eventfd sys/inotify sys/ioctl sys/mman sys/resource sys/socket sys/syscall
            sys/utsname sys/wait termios dlfcn sys/mount sys/prctl)
        file(CONFIGURE OUTPUT empty/${header}.h CONTENT "")
    endforeach()
    target_include_directories(sley-test-support INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/empty)
    target_include_directories(sley-test-support SYSTEM INTERFACE ${CMOCKA_INCLUDE_DIR})
endif()
if(SLEY_HAVE_URING)
    target_compile_definitions(sley-test-support INTERFACE SLEY_HAVE_URING)
endif()

# Objects rather than an archive, so that support code can stand in for calls of the C library.
file(GLOB_RECURSE support CONFIGURE_DEPENDS support/*.c)
list(FILTER support EXCLUDE REGEX "/support/${other_platform}/")
if(support)
    add_library(sley-test-objects OBJECT ${support})
    sley_compile_settings(sley-test-objects)
    target_link_libraries(sley-test-objects PRIVATE sley::sley)
    target_include_directories(sley-test-objects PRIVATE ${PROJECT_SOURCE_DIR}/src)
    foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
        set_property(TARGET sley-test-objects APPEND PROPERTY ${property}
            $<TARGET_PROPERTY:sley-test-support,INTERFACE_${property}>)
    endforeach()
    target_sources(sley-test-support INTERFACE $<TARGET_OBJECTS:sley-test-objects>)
endif()

foreach(subject core threads sync stream net fs process inspect stress)
    sley_add_test_programs(${CMAKE_CURRENT_SOURCE_DIR}/${subject})
endforeach()
if(WIN32)
    sley_add_test_programs(${CMAKE_CURRENT_SOURCE_DIR}/windows)
endif()
add_subdirectory(busy)
add_subdirectory(cpp)
add_subdirectory(programs)
add_subdirectory(sim)
add_subdirectory(inspect)
add_subdirectory(internal)

include(CheckLinkerFlag)
check_linker_flag(C -fsanitize=address SLEY_HAVE_ASAN)
if(SLEY_HAVE_ASAN AND NOT CMAKE_CROSSCOMPILING AND NOT SLEY_SANITIZE STREQUAL "thread")
    target_compile_options(leak_check_test PRIVATE -fsanitize=address -fno-omit-frame-pointer)
    target_link_options(leak_check_test PRIVATE -fsanitize=address)
else()
    sley_leave_out_test(leak_check "it needs AddressSanitizer")
endif()

# embed_HOST_test.c runs sley inside another library's main loop. It is skipped without that.
find_package(PkgConfig QUIET)
function(sley_test_inside host package)
    if(PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
        pkg_check_modules(${host} QUIET IMPORTED_TARGET ${package})
    endif()
    if(${host}_FOUND)
        target_link_libraries(embed_${host}_test PRIVATE PkgConfig::${host})
    else()
        sley_leave_out_test(embed_${host} "it needs ${package}")
    endif()
endfunction()
sley_test_inside(glib glib-2.0)
sley_test_inside(libuv libuv)

