# Builds sley-web and its tests. HTTP/2 is left out where there is no nghttp2.
set(nghttp2 libnghttp2>=1.52)
sley_find(has_http2 "HTTP/2 in sley-web" ${nghttp2})
if(has_http2)
    set(needs ${nghttp2})
endif()
sley_add_extension(sley-web DESCRIPTION "A web server for sley" USES sley-tls NEEDS ${needs}
    TESTS_NEED ${nghttp2})
if(has_http2 AND TARGET sley-web)
    file(GLOB http2_sources CONFIGURE_DEPENDS src/http2/*.c)
    target_sources(sley-web-objects PRIVATE ${http2_sources})
    target_compile_definitions(sley-web-objects PRIVATE SLEY_WEB_HTTP2)
endif()

if(has_http2 AND TARGET sley-web AND TARGET sley-test-support AND NOT CMAKE_CROSSCOMPILING)
    foreach(name web_http2 web_browser)
        add_test(NAME ${name}.sim COMMAND ${name}_test)
        set_tests_properties(${name}.sim PROPERTIES LABELS sim TIMEOUT ${SLEY_TEST_TIMEOUT}
            ENVIRONMENT SLEY_BACKEND=sim)
    endforeach()
    sley_add_busy_test(web_http2)
endif()
