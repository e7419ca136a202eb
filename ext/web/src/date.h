/* The dates of HTTP (RFC 9110, section 5.6.7), as seconds since 1970 in UTC. */
#ifndef SLEY_WEB_DATE_H
#define SLEY_WEB_DATE_H

#include <stdbool.h>
#include <stdint.h>

enum { SLEY__WEB_DATE_TEXT = sizeof "Sun, 06 Nov 1994 08:49:37 GMT" };

/* A time before 1970 or after the year 9999 becomes the nearest one within those. */
void sley__web_date_format(char out[SLEY__WEB_DATE_TEXT], int64_t seconds);

/* Takes all three of the RFC's forms. False if `text` is anything else. */
bool sley__web_date_parse(int64_t *seconds, const char *text);

#endif
