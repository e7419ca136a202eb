# Builds the servers that ./dev soak drives, on request.
if(NOT TARGET http_server)
    return()
endif()
set(examples ${PROJECT_SOURCE_DIR}/examples)
add_executable(soak_servers EXCLUDE_FROM_ALL servers.c ${examples}/aggregator/server.c
    ${examples}/http_server/routes.c)
sley_compile_settings(soak_servers)
target_link_libraries(soak_servers PRIVATE sley-web ${SLEY_SYSTEM_LIBRARIES})
add_dependencies(soak_servers echo)
