# Builds sley-redis and its tests.
sley_add_extension(sley-redis DESCRIPTION "A Redis client for sley" NEEDS hiredis>=0.14
    TESTS_NEED sley-tls)
