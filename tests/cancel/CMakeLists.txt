# Cancels every op at every point. Each NAME_rows.c is a program: a table for the driver.
add_library(sley-cancel-driver OBJECT driver.c stream_scenes.c)
sley_compile_settings(sley-cancel-driver)
target_link_libraries(sley-cancel-driver PRIVATE sley-test-support
    PUBLIC $<TARGET_NAME_IF_EXISTS:sley-test-coroutines>)

function(sley_add_rows name)
    add_executable(cancel_${name}_test ${name}_rows.c)
    sley_compile_settings(cancel_${name}_test)
    target_link_libraries(cancel_${name}_test PRIVATE sley-cancel-driver sley-test-support ${ARGN})
    sley_add_test(cancel_${name} cancel_${name}_test)
endfunction()

foreach(name core file sharing socket stream system)
    sley_add_rows(${name})
endforeach()
foreach(name core file sharing socket stream)
    add_test(NAME cancel_${name}.sim COMMAND cancel_${name}_test)
    set_tests_properties(cancel_${name}.sim PROPERTIES LABELS sim TIMEOUT 120
        ENVIRONMENT SLEY_BACKEND=sim)
endforeach()
# These rows start real servers, which a cross build does not unpack.
foreach(name dns http pg redis tls)
    if(TARGET sley-${name} AND NOT CMAKE_CROSSCOMPILING)
        sley_add_rows(${name} sley-${name})
    endif()
endforeach()
if(TARGET sley-dns AND TARGET sley-http AND TARGET sley-pg)
    add_executable(cancel_simulated_test simulated_rows.c)
    sley_compile_settings(cancel_simulated_test)
    target_link_libraries(cancel_simulated_test
        PRIVATE sley-cancel-driver sley-test-support sley-dns sley-http sley-pg)
    add_test(NAME cancel_simulated.sim COMMAND cancel_simulated_test)
    set_tests_properties(cancel_simulated.sim PROPERTIES LABELS sim TIMEOUT 120
        ENVIRONMENT SLEY_BACKEND=sim)
endif()
if(TARGET sley-web)
    sley_add_rows(websocket sley-web)
    target_sources(cancel_websocket_test PRIVATE ${PROJECT_SOURCE_DIR}/ext/web/tests/ws_fixture.c)
    add_test(NAME cancel_websocket.sim COMMAND cancel_websocket_test)
    set_tests_properties(cancel_websocket.sim PROPERTIES LABELS sim TIMEOUT 120
        ENVIRONMENT SLEY_BACKEND=sim)
    sley_add_busy_test(cancel_websocket)
endif()
if(TARGET sley-web AND TARGET sley-found-libnghttp2)
    sley_add_rows(web_browser sley-web sley-found-libnghttp2)
    target_sources(cancel_web_browser_test PRIVATE ${PROJECT_SOURCE_DIR}/ext/web/tests/h2_peer.c)
endif()

set(check ${SLEY_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_api.py)
add_test(NAME api.covered COMMAND ${check})
add_test(NAME api.gap_is_found COMMAND ${check} --expect-gaps ${CMAKE_CURRENT_SOURCE_DIR}/gaps.txt)
