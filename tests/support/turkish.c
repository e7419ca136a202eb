/* A Turkish locale, in which 'I' and 'i' are different letters and fractions have a comma. */
#include "turkish.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>

void enter_turkish_locale(void)
{
    if (!ON_GLIBC)
        skip_because("only glibc has locales that change the case of ASCII letters");
    skip_if_emulated("has no localedef for its processor");
    /* With a slash in its name, the locale becomes a folder here and is not installed. */
    const char *const command[] = {"localedef", "-i", "tr_TR", "-f", "ISO-8859-9", "./tr", NULL};
    assert_int_equal(sley_await(sley_process_run(command, NULL)), 0);
    setenv("LOCPATH", ".", 1);
    const char *name = setlocale(LC_ALL, "tr");
    unsetenv("LOCPATH");
    assert_non_null(name);
    assert_int_not_equal(tolower('I'), 'i');
}
