# Tests that make sley's calls fail. They link copies of the static libraries in which each call
# NAME that a calls_*.c file stands in for is renamed to faulty_NAME, so sley needs no hook.
if(SLEY_SANITIZE MATCHES "thread" OR (CMAKE_CROSSCOMPILING AND NOT WIN32) OR NOT CMAKE_OBJCOPY
        OR CMAKE_INTERPROCEDURAL_OPTIMIZATION OR CMAKE_C_FLAGS MATCHES "-flto")
    return()
endif()

if(WIN32)
    set(calls calls_memory.c windows/calls.c)
else()
    set(calls calls_memory.c calls_mapping.c calls_system.c)
endif()
if(SLEY_HAVE_URING)
    list(APPEND calls calls_uring.c)
endif()

# Makes the target LIBRARY-faulty, with the stand-ins of the files given.
function(sley_add_faulty library)
    set(renames "")
    foreach(source IN LISTS ARGN)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
        file(READ ${source} text)
        string(REGEX MATCHALL "faulty_[A-Za-z0-9_]+" names "${text}")
        list(REMOVE_DUPLICATES names)
        list(TRANSFORM names REPLACE "faulty_(.+)" "\\1 faulty_\\1\n")
        list(APPEND renames ${names})
    endforeach()
    list(REMOVE_DUPLICATES renames)
    string(JOIN "" renames ${renames})
    set(copy ${CMAKE_CURRENT_BINARY_DIR}/lib${library}-faulty.a)
    file(CONFIGURE OUTPUT ${copy}.names CONTENT "${renames}")
    add_custom_command(OUTPUT ${copy} DEPENDS ${library}-static ${copy}.names VERBATIM
        COMMAND ${CMAKE_OBJCOPY} --redefine-syms=${copy}.names
            $<TARGET_FILE:${library}-static> ${copy})
    add_custom_target(${library}-faulty-copy DEPENDS ${copy})
    add_library(${library}-faulty STATIC IMPORTED)
    add_dependencies(${library}-faulty ${library}-faulty-copy)
    set_target_properties(${library}-faulty PROPERTIES IMPORTED_LOCATION ${copy})
    get_target_property(headers ${library}-static INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(${library}-faulty INTERFACE ${headers})
    set_target_properties(${library}-faulty PROPERTIES NO_SYSTEM_FROM_IMPORTED TRUE)
endfunction()

sley_add_faulty(sley ${calls})
target_link_libraries(sley-faulty INTERFACE ${SLEY_SYSTEM_LIBRARIES} ${CMOCKA_LIBRARY} ${CMAKE_DL_LIBS} m
    pthread $<$<PLATFORM_ID:Windows>:crypt32> $<TARGET_NAME_IF_EXISTS:Liburing::Liburing>)

add_library(fail-objects OBJECT ${calls} faults.c outcome.c sweep.c transfer.c)
sley_compile_settings(fail-objects)
target_include_directories(fail-objects PRIVATE ../../src
    PUBLIC $<TARGET_PROPERTY:sley-test-support,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(fail-objects PRIVATE sley-faulty)

function(sley_add_fail_test name)
    add_executable(fail_${name}_test ${name}_test.c $<TARGET_OBJECTS:sley-test-objects>)
    sley_compile_settings(fail_${name}_test)
    target_link_libraries(fail_${name}_test PRIVATE fail-objects ${ARGN} sley-faulty)
    target_link_options(fail_${name}_test PRIVATE $<TARGET_PROPERTY:sley-test-support,INTERFACE_LINK_OPTIONS>)
    sley_add_test(fail_${name} fail_${name}_test)
endfunction()

foreach(name flow sharing threads sockets system)
    sley_add_fail_test(${name})
endforeach()

# The test of an extension has the stand-ins for the library beneath it.
function(sley_add_extension_fail_test name)
    if(TARGET sley-${name})
        sley_add_faulty(sley-${name} ${calls} ${name}_test.c)
        list(TRANSFORM ARGN PREPEND sley-found-)
        sley_add_fail_test(${name} sley-${name}-faulty ${ARGN})
    endif()
endfunction()
sley_add_extension_fail_test(dns libcares)
sley_add_extension_fail_test(http libcurl zlib)
sley_add_extension_fail_test(pg libpq)
sley_add_extension_fail_test(redis)
sley_add_extension_fail_test(tls libssl libcrypto)

# These scenarios use no TLS, so sley-web gets the ordinary sley-tls.
if(TARGET sley-web)
    sley_add_faulty(sley-web ${calls})
    add_dependencies(sley-web-faulty sley-tls-static)
    if(TARGET sley-found-libnghttp2)
        set(with_http2 web_http2)
    endif()
    foreach(name web websocket ${with_http2})
        sley_add_fail_test(${name} sley-web-faulty $<TARGET_FILE:sley-tls-static> sley-found-libssl
            sley-found-libcrypto $<TARGET_NAME_IF_EXISTS:sley-found-libnghttp2>)
        target_include_directories(fail_${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/ext/tls/include)
    endforeach()
endif()
