/* Turns any bytes into a JSON string. */
#ifndef SLEY_INSPECT_JSON_H
#define SLEY_INSPECT_JSON_H

enum { SLEY__JSON_STRING_SIZE = 1024 };

/* With its quotes. What is not UTF-8 becomes U+FFFD, and a long text is cut between characters. */
const char *sley__json_string(const char *text, char out[SLEY__JSON_STRING_SIZE]);

#endif
