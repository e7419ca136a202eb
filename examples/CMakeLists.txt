# Builds each NAME.c, and each folder NAME/ of C files, into the program examples/NAME.

# NAME_needs lists what an example needs beyond sley, as for sley_find. Without it, it is left out.
set(fetch_needs sley-http)
set(http_server_needs sley-web)
set(postgres_needs sley-pg)
set(redis_cache_needs sley-redis)
set(service_needs sley-pg sley-redis sley-tls sley-web)

if(WIN32)
    set(active_object_links pthread) # MinGW keeps POSIX threads in a library of their own.
    set(monitor_links pthread)
    enable_language(RC)
    add_library(sley-utf8-manifest OBJECT utf8.rc)
    link_libraries($<TARGET_OBJECTS:sley-utf8-manifest>)
endif()

file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c */*.c)
list(TRANSFORM names REPLACE "[./].*" "")
list(REMOVE_DUPLICATES names)
if(WIN32) # They are about POSIX's blocking sockets, its shell, and Ctrl-Z.
    set(left_out leader_followers parallel reactor)
    list(REMOVE_ITEM names ${left_out})
endif()
foreach(name IN LISTS names)
    sley_find(libraries "The example ${name}" sley ${${name}_needs})
    if(libraries)
        file(GLOB sources CONFIGURE_DEPENDS ${name}.c ${name}/*.c)
        add_executable(${name} ${sources})
        sley_compile_settings(${name})
        target_link_libraries(${name} PRIVATE ${libraries} ${SLEY_SYSTEM_LIBRARIES} ${${name}_links})
    else()
        list(APPEND left_out ${name})
    endif()
endforeach()
set(SLEY_EXAMPLES_LEFT_OUT ${left_out} PARENT_SCOPE)
