sley_add_extension(sley-http DESCRIPTION "An HTTP client for sley" NEEDS libcurl>=7.87 zlib)
