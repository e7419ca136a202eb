sley_add_extension(sley-pg DESCRIPTION "A PostgreSQL client for sley" NEEDS libpq>=15
    TESTS_NEED sley-tls)
