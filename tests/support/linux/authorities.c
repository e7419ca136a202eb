/* Linux has one list of authorities, which are trusted for any purpose. */
#include "support/authorities.h"

void set_standing(const char *path, enum standing standing)
{
    if (standing == AUTHORITY_TRUSTED)
        assert_int_equal(setenv("SSL_CERT_FILE", path, 1), 0);
    else
        assert_int_equal(unsetenv("SSL_CERT_FILE"), 0);
}
