set(least 15)
if(WIN32) # With an older libpq, cancelling takes a POSIX thread.
    set(least 17)
endif()
sley_add_extension(sley-pg DESCRIPTION "A PostgreSQL client for sley" NEEDS libpq>=${least}
    TESTS_NEED sley-tls)
