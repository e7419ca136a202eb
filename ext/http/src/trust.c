/* Finds the certificate authorities that a request trusts, and notices when they change. */
#include "trust.h"

#include "../../text.h"

#include <limits.h>
#include <stdlib.h>

/* A file of this size is a whole bundle of public authorities, and takes milliseconds to parse. */
enum { BUNDLE_SIZE = 64 * 1024 };

static const char *named_or(const char *value, const char *otherwise)
{
    return value && value[0] ? value : otherwise;
}

sley__http_authorities sley__http_find_authorities(const char *ca_file)
{
    if (ca_file)
        return (sley__http_authorities){.file = ca_file, .exclusive = true};
    return (sley__http_authorities){
        .file = named_or(sley__http_named_ca_file(), sley__http_libcurl.ca_file),
        .folders = named_or(sley__http_named_ca_folders(), sley__http_libcurl.ca_folder)};
}

static bool same_name(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

bool sley__http_trust_is_for(const sley__http_trust *trust,
                             const sley__http_authorities *authorities)
{
    return trust->authorities.exclusive == authorities->exclusive &&
           same_name(trust->authorities.file, authorities->file) &&
           same_name(trust->authorities.folders, authorities->folders);
}

/* ---- Noticing changes ---- */

static uint64_t add_to_stamp(uint64_t stamp, const char *path)
{
    sley__http_file_facts file;
    if (!sley__http_look_at_file(&file, path))
        return stamp + 1;
    const uint64_t facts[] = {file.device, file.inode, file.size, file.changed_ns};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        stamp = (stamp ^ facts[i]) * 0x100000001b3; /* The prime of the FNV hash. */
    return stamp;
}

static uint64_t stamp_of(const sley__http_authorities *authorities)
{
    uint64_t stamp = authorities->file ? add_to_stamp(0, authorities->file) : 0;
    for (const char *next = authorities->folders; next && *next; next += *next == ':') {
        char folder[PATH_MAX];
        size_t length = strcspn(next, ":");
        (void)snprintf(folder, sizeof folder, "%.*s", (int)length, next);
        stamp = add_to_stamp(stamp, folder);
        next += length;
    }
    return stamp;
}

bool sley__http_trust_is_current(sley__http_trust *trust, sley_ns max_age)
{
    sley_ns now = sley_now();
    if (now - trust->checked < max_age)
        return true;
    trust->checked = now;
    return stamp_of(&trust->authorities) == trust->stamp;
}

/* ---- libcurl's options ---- */

/* Given a folder, libcurl keeps no authorities, and parses the file for each new connection. So a
 * bundle and a folder are given together only if neither can stand for the other. The system's
 * bundle and the system's folder hold the same authorities. */
static void choose_options(sley__http_trust *trust, char *room)
{
    const char *file = trust->authorities.file, *folders = trust->authorities.folders;
    const char *system_folder = sley__http_libcurl.ca_folder;
    bool other_folders = !same_name(folders, system_folder);
    bool is_systems_file = same_name(file, sley__http_libcurl.ca_file);
    sley__http_file_facts facts;
    if (trust->authorities.exclusive) {
        trust->ca_info = file;
        /* No authority can be found in /dev/null. */
        trust->ca_path = sley__http_libcurl.restores_ca_folder ? "/dev/null" : NULL;
    } else if (other_folders && system_folder && is_systems_file) {
        trust->ca_path = sley__text_keep(&room, folders);
        room[-1] = ':';
        (void)sley__text_keep(&room, system_folder);
    } else if (file && sley__http_look_at_file(&facts, file)) {
        trust->ca_info = file;
        trust->ca_path = other_folders || facts.size < BUNDLE_SIZE ? folders : NULL;
    } else {
        /* The file is missing. From 8.21, libcurl takes NULL to mean the system's bundle, which may
         * stand only beside the system's folder. Otherwise libcurl is left to name the lack. */
        trust->ca_info = folders && (!other_folders || is_systems_file) ? NULL : file;
        trust->ca_path = folders;
    }
}

sley__http_trust *sley__http_trust_create(const sley__http_authorities *authorities)
{
    sley__http_trust *trust = calloc(1, sizeof *trust + sley__text_room(authorities->file) +
                                            2 * sley__text_room(authorities->folders) +
                                            sley__text_room(sley__http_libcurl.ca_folder));
    if (!trust)
        return NULL;
    char *room = trust->text;
    trust->authorities.file = sley__text_keep(&room, authorities->file);
    trust->authorities.folders = sley__text_keep(&room, authorities->folders);
    trust->authorities.exclusive = authorities->exclusive;
    trust->stamp = stamp_of(authorities);
    trust->checked = sley_now();
    choose_options(trust, room);
    return trust;
}

void sley__http_trust_apply(const sley__http_trust *trust, sley__http_transfer *t)
{
    sley__http_set(t, CURLOPT_CAINFO, trust->ca_info);
    sley__http_set(t, CURLOPT_SSL_OPTIONS, sley__http_tls_options(trust->ca_info != NULL));
    /* A libcurl whose TLS library has no folders, or that has no proxies, refuses these options. */
    CURLcode code = curl_easy_setopt(t->easy, CURLOPT_CAPATH, trust->ca_path);
    if (code != CURLE_NOT_BUILT_IN)
        sley__http_check(t, code);
    bool proxy_has_file = !trust->authorities.exclusive && trust->ca_info;
    (void)curl_easy_setopt(t->easy, CURLOPT_PROXY_SSL_OPTIONS,
                           sley__http_tls_options(proxy_has_file));
    if (!trust->authorities.exclusive) {
        (void)curl_easy_setopt(t->easy, CURLOPT_PROXY_CAINFO, trust->ca_info);
        (void)curl_easy_setopt(t->easy, CURLOPT_PROXY_CAPATH, trust->ca_path);
    }
}
