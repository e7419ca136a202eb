# Builds sley-redis and its tests. It needs no other library, but two things that musl lacks.
set(CMAKE_REQUIRED_QUIET ON)
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
check_symbol_exists(twalk_r "search.h;sys/queue.h" SLEY_HAVE_TWALK_R)
if(SLEY_HAVE_TWALK_R OR SLEY_REQUIRE_ALL)
    sley_add_extension(sley-redis DESCRIPTION "A Redis client for sley" TESTS_NEED sley-tls)
else()
    message(STATUS "sley-redis is left out: it needs twalk_r and sys/queue.h, which glibc has")
endif()
