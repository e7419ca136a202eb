/* A WebSocket's URL is refused with a cause, or gives parts that cannot break out of a request. */
#include "fuzz.h"

#include "../../ext/web/src/ws_url.h"

static bool is_one_word(const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c <= ' ' || *c > '~' || *c == '#')
            return false;
    return *text != '\0';
}

void fuzz_websocket_url(input in)
{
    char *text = text_of(in);
    const char *why = NULL;
    ws_url url;
    if (sley__ws_url_parse(&url, text, &why) < 0) {
        require(why);
    } else {
        require(is_one_word(url.address) && is_one_word(url.target) && url.target[0] == '/');
        require(is_one_word(url.host) && strncmp(url.address, url.host, strlen(url.host)) == 0);
        require(!url.credentials || is_one_word(url.credentials));
        free(url.address);
    }
    free(text);
}
