/* The build includes this first in each file of the library. It gathers the library's code between
 * two marks in context.S, so that backtraces can leave it out though the library is static. */
#pragma code_seg(".text$sley_code")
