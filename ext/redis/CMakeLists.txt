sley_add_extension(sley-redis DESCRIPTION "A Redis client for sley" TESTS_NEED sley-tls)
