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
