/* A Turkish locale, in which 'I' and 'i' are different letters and fractions have a comma. */
#ifndef SLEY_TESTS_TURKISH_H
#define SLEY_TESTS_TURKISH_H

#include "harness.h"

/* Builds the locale in the working folder, which must be a scratch one, and makes it the program's.
 * It skips the test where the C library cannot load it. setlocale(LC_ALL, "C") goes back. */
void enter_turkish_locale(void);

#endif
