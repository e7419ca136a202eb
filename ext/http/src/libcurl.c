/* Sets libcurl up, and learns what the release that is loaded does. */
#include "transfer.h"

sley__http_libcurl_facts sley__http_libcurl;
static CURLcode initialised;

static void initialise(void)
{
    initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
    const curl_version_info_data *loaded = curl_version_info(CURLVERSION_NOW);
    sley__http_libcurl = (sley__http_libcurl_facts){
        .has_http2 = loaded->features & CURL_VERSION_HTTP2,
        .multiplexes_safely = loaded->version_num >= CURL_VERSION_BITS(8, 5, 0),
        .restores_ca_folder = loaded->version_num >= CURL_VERSION_BITS(8, 21, 0) && loaded->capath,
        .names_socket = loaded->version_num >= CURL_VERSION_BITS(8, 22, 0),
        .ca_file = loaded->cainfo,
        .ca_folder = loaded->capath,
    };
}

bool sley__http_initialise(void)
{
    sley__http_once(initialise);
    return initialised == CURLE_OK;
}
