/* The parts of a multipart/form-data body (RFC 7578). */
#ifndef SLEY_WEB_MULTIPART_H
#define SLEY_WEB_MULTIPART_H

#include <sley/web_browser.h>

enum { SLEY__WEB_MOST_BOUNDARY = 70 };

typedef struct sley__web_multipart {
    char delimiter[sizeof "\r\n--" + SLEY__WEB_MOST_BOUNDARY];
    size_t delimiter_size;
    char *at, *end; /* What follows the latest delimiter. */
} sley__web_multipart;

/* Begins to read `body`, which a zero byte follows, and which is changed in place. `parameters` are
 * what follows the media type in the Content-Type, and are changed too. False if it is malformed.
 */
bool sley__web_multipart_open(sley__web_multipart *m, char *parameters, char *body, size_t size);

/* Gives 1, with the next part in `*field`; 0 after the last; or -EPROTO. */
int sley__web_multipart_next(sley__web_multipart *m, sley_web_form_field *field);

#endif
