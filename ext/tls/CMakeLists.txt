sley_add_extension(sley-tls DESCRIPTION "TLS for sley" NEEDS libssl>=3.0 libcrypto>=3.0)
if(WIN32 AND TARGET sley-tls)
    target_link_libraries(sley-tls-static PRIVATE crypt32) # It has Windows' store of authorities.
endif()
