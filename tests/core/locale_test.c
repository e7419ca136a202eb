/* Names that ignore case mean the same in every locale. */
#include "support/scratch.h"
#include "support/turkish.h"

#include <locale.h>

static void a_back_end_is_named_in_capitals_in_a_turkish_locale(void **state)
{
    (void)state;
    enter_turkish_locale();
    assert_int_equal(sley_loop_close(), 0);
    int status = sley_loop_open(&(sley_loop_options){.backend = "SIM"});
    (void)setlocale(LC_ALL, "C");
    assert_int_equal(status, 0);
    assert_string_equal(sley_loop_backend(sley_this_loop()), "sim");
}

RUN_TESTS(scratch_test(a_back_end_is_named_in_capitals_in_a_turkish_locale))
