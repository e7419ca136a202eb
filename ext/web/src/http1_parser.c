/* Parses the heads of HTTP/1.1 requests, and the framing of chunked bodies. */
#include "http1_parser.h"

#include "scan.h"

#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* ---- Classes of bytes. A zero byte is in none, so the padding keeps scans inside the text. ----
 */

SLEY__INLINE sley__passes letters(sley__bytes b) { return sley__between(b | 0x20, 'a', 'z'); }
SLEY__INLINE sley__passes word_bytes(sley__bytes b) { return letters(b) | sley__equal(b, '-'); }
SLEY__INLINE sley__passes printable(sley__bytes b) { return sley__between(b, ' ', '~'); }

SLEY__INLINE sley__passes value_bytes(sley__bytes b)
{
    return printable(b) | sley__between(b, 0x80, 0xff) | sley__equal(b, '\t');
}

/* Some clients send UTF-8 in a query as it is. */
SLEY__INLINE sley__passes target_bytes(sley__bytes b)
{
    return (sley__between(b, '!', '~') ^ sley__equal(b, '#')) | sley__between(b, 0x80, 0xff);
}

SLEY__INLINE sley__passes host_name_bytes(sley__bytes b)
{
    return letters(b) | (sley__between(b, '-', '9') ^ sley__equal(b, '/'));
}

SLEY__INLINE bool is_line_end(const char *at) { return memcmp(at, "\r\n", 2) == 0; }

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Compares `size` bytes, at least 4, with `lower` in any letter case. `text` has no control
 * characters, and `lower` only letters, digits and hyphens, so setting one bit folds the case. */
SLEY__INLINE bool is_word(const char *text, const char *lower, size_t size)
{
    uint32_t differences = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i += 4) {
        uint32_t a, b;
        size_t from = i + 4 <= size ? i : size - 4;
        memcpy(&a, text + from, 4);
        memcpy(&b, lower + from, 4);
        differences |= (a | 0x20202020) ^ b;
    }
    return differences == 0;
}

#define IS_WORD(text, size, lower) \
    ((size) == sizeof(lower) - 1 && is_word(text, lower, sizeof(lower) - 1))

/* ---- Hosts (RFC 3986, 3.2.2) ---- */

static char *skip_rare_host(char *at)
{
    if (*at == '[') {
        char *close = at + 1 + strspn(at + 1, "0123456789abcdefABCDEF:.");
        return *close == ']' && close > at + 1 ? close + 1 : at;
    }
    for (;; at++) {
        at = sley__scan(at, host_name_bytes);
        bool escape =
            *at == '%' && sley__web_hex_digit(at[1]) >= 0 && sley__web_hex_digit(at[2]) >= 0;
        if (!escape && (*at == '\0' || !strchr("_~!$&'()*+;=", *at)))
            return at;
    }
}

/* Skips a host and its port. A comma is not taken: a proxy may have joined two hosts with it. */
SLEY__INLINE char *skip_authority(char *start)
{
    char *at = sley__scan(start, host_name_bytes);
    if (RARELY(*at != '\r' && *at != ':'))
        at = skip_rare_host(start);
    if (*at == ':')
        for (at++; is_digit(*at);)
            at++;
    return at;
}

/* ---- The head ---- */

enum { MOST_BLANK_LINES = 8 };

typedef struct parser {
    sley__http1_head *head;
    const char *host; /* Of the Host header. */
    bool has_length, has_coding, other_coding, other_expectation;
    bool closes, keeps_alive, connection_upgrades;
} parser;

/* For text that breaks the syntax at `at`. If the input ends there, the rest may yet come. */
static ptrdiff_t mismatch(const char *at, const char *end)
{
    return at >= end || (at + 1 == end && *at == '\r') ? 0 : -400;
}

/* Gives 10 or 11, or else the head's result. A later HTTP/1 counts as 1.1 (RFC 9110, 2.5). */
static ptrdiff_t parse_rare_version(const char *at, const char *end)
{
    static const char shape[] = " HTTP/0.0\r\n";
    for (size_t i = 0; shape[i]; i++)
        if (shape[i] == '0' ? !is_digit(at[i]) : at[i] != shape[i])
            return at + i >= end ? 0 : -400;
    return at[6] != '1' ? -505 : at[8] == '0' ? 10 : 11;
}

/* For a target that is no path. Takes the host out of a whole URL. Gives 0, or a status. */
static int parse_rare_target(sley__http1_head *head)
{
    char *target = head->target, *end = target + head->target_size;
    if (strcmp(target, "*") == 0)
        return strcmp(head->method, "OPTIONS") == 0 ? 0 : 400;
    size_t scheme = sley__text_starts_nocase(target, "http://")    ? 7
                    : sley__text_starts_nocase(target, "https://") ? 8
                                                                   : 0;
    if (scheme == 0)
        return strcmp(head->method, "CONNECT") == 0 ? 501 : 400;
    char *host = target + scheme, *path = skip_authority(host);
    if (path == host || *host == ':' || (*path != '/' && *path != '?' && path != end))
        return 400;
    /* The host moves over the two slashes, to make room for its end and for a missing "/". */
    head->host = memmove(host - 2, host, (size_t)(path - host));
    path[-2] = '\0';
    if (*path != '/')
        *--path = '/';
    head->target = path;
    head->target_size = (size_t)(end - path);
    return 0;
}

/* Gives the size of the line and of the blank ones before it, or else the head's result. */
SLEY__INLINE ptrdiff_t parse_request_line(sley__http1_head *head, char *text, const char *end)
{
    char *method = text, *space = text + 3;
    if (memcmp(text, "GET ", 4) != 0) {
        for (int i = 0; is_line_end(method) && i < MOST_BLANK_LINES; i++)
            method += 2;
        space = method + sley__web_token_size(method);
        if (*space != ' ' || space == method)
            return mismatch(space, end);
    }
    char *target = space + 1, *version = sley__scan(target, target_bytes);
    if (version == target)
        return mismatch(version, end);
    static const char usual[] = " HTTP/1.1\r\n";
    ptrdiff_t number =
        memcmp(version, usual, sizeof usual - 1) == 0 ? 11 : parse_rare_version(version, end);
    if (number <= 0)
        return number;

    *space = *version = '\0';
    head->method = method;
    head->target = target;
    head->target_size = (size_t)(version - target);
    head->version = (int)number;
    int status = *target == '/' ? 0 : parse_rare_target(head);
    return status != 0 ? -status : version + sizeof usual - 1 - text;
}

static bool parse_length(uint64_t *out, const char *digits)
{
    uint64_t length = 0;
    do {
        if (!is_digit(*digits) || length > (INT64_MAX - 9) / 10)
            return false;
        length = length * 10 + (uint64_t)(*digits - '0');
    } while (*++digits);
    *out = length;
    return true;
}

/* "chunked" has to come last, and once. */
static bool parse_codings(sley__http1_head *head, bool *other_coding, const char *at)
{
    for (;; at++) {
        at += strspn(at, " \t");
        size_t size = sley__web_token_size(at);
        if (size == 0 || head->chunked)
            return false;
        head->chunked = IS_WORD(at, size, "chunked");
        *other_coding |= !head->chunked;
        at += size + strspn(at + size, " \t");
        if (*at != ',')
            return *at == '\0';
    }
}

SLEY__INLINE void note_connection(parser *p, const sley__web_field *field)
{
    if (IS_WORD(field->value, field->value_size, "keep-alive")) {
        p->keeps_alive = true;
    } else {
        p->closes |= sley__web_list_has(field->value, "close");
        p->keeps_alive |= sley__web_list_has(field->value, "keep-alive");
        p->connection_upgrades |= sley__web_list_has(field->value, "upgrade");
    }
}

/* Takes in what a field other than Host says about the message. False if that is invalid. */
__attribute__((noinline)) static bool note_field(parser *p, const sley__web_field *field)
{
    const char *name = field->name, *value = field->value;
    size_t size = field->name_size;
    if (IS_WORD(name, size, "connection")) {
        note_connection(p, field);
    } else if (IS_WORD(name, size, "content-length")) {
        if (p->has_length)
            return false;
        p->has_length = true;
        return parse_length(&p->head->content_length, value);
    } else if (IS_WORD(name, size, "transfer-encoding")) {
        p->has_coding = true;
        return parse_codings(p->head, &p->other_coding, value);
    } else if (IS_WORD(name, size, "expect")) {
        p->head->expects_continue = IS_WORD(value, field->value_size, "100-continue");
        p->other_expectation |= !p->head->expects_continue;
    }
    return true;
}

/* Its size and its first letter rule out nearly every name that means nothing to the parser. */
SLEY__INLINE bool may_be_known(const char *name, size_t size)
{
    static const char initials[32] = {[sizeof "host" - 1] = 'h',
                                      [sizeof "expect" - 1] = 'e',
                                      [sizeof "connection" - 1] = 'c',
                                      [sizeof "content-length" - 1] = 'c',
                                      [sizeof "transfer-encoding" - 1] = 't'};
    return initials[size % 32] == (char)(name[0] | 0x20);
}

/* Where the parts of a field's line are. */
typedef struct line {
    char *colon, *value, *value_end, *end;
} line;

/* Splits any line. If that fails, `colon` is NULL and `end` is where the syntax breaks. */
__attribute__((noinline)) static line split_rare_line(char *start)
{
    char *colon = start + sley__web_token_size(start);
    if (*colon != ':' || colon == start)
        return (line){.end = colon};
    char *value = colon + 1, *end = sley__scan(value, value_bytes), *value_end = end;
    while (sley__web_is_space(*value))
        value++;
    while (value_end > value && sley__web_is_space(value_end[-1]))
        value_end--;
    return (line){is_line_end(end) ? colon : NULL, value, value_end, end};
}

/* Nearly every line is letters and hyphens, a colon, one space, and ASCII with no space around it.
 * The two scans start together, so that the next line does not wait for this name. */
SLEY__INLINE line split_line(char *start)
{
    char *colon = sley__scan(start, word_bytes), *end = sley__scan(start, printable);
    if (RARELY(memcmp(colon, ": ", 2) != 0) || RARELY(!is_line_end(end)) ||
        RARELY(colon == start) || RARELY(colon[2] == ' ') || RARELY(end[-1] == ' '))
        return split_rare_line(start);
    return (line){colon, colon + 2, end, end};
}

/* Judges the fields together. Gives 0, or a status. */
SLEY__INLINE int conclude(const parser *p)
{
    sley__http1_head *head = p->head;
    bool old = head->version == 10;
    if (!p->host && !old)
        return 400;
    if (p->has_coding && (old || p->has_length || !head->chunked))
        return 400;
    if (!head->host)
        head->host = p->host ? p->host : "";
    head->keep_alive = !p->closes && (!old || p->keeps_alive);
    head->expects_continue &= !old;
    head->asks_upgrade = p->connection_upgrades && !old;
    return p->other_coding ? 501 : p->other_expectation ? 417 : 0;
}

ptrdiff_t sley__http1_parse_head(sley__http1_head *head, char *text, size_t size)
{
    const char *end = text + size;
    head->host = NULL;
    head->content_length = 0;
    head->chunked = head->expects_continue = false;
    ptrdiff_t first_line = parse_request_line(head, text, end);
    if (first_line <= 0)
        return first_line;

    parser p = {.head = head};
    sley__web_field *field = head->fields;
    char *start = text + first_line;
    for (; !is_line_end(start); field++) {
        line l = split_line(start);
        if (RARELY(!l.colon))
            return mismatch(l.end, end);
        if (RARELY(field == head->fields + SLEY__WEB_MOST_FIELDS))
            return -431;
        size_t name_size = (size_t)(l.colon - start);
        *field = (sley__web_field){start, l.value, (uint32_t)name_size,
                                   (uint32_t)(l.value_end - l.value)};
        /* The host is scanned before its end is written: a wide load of a byte that has just been
         * stored stalls the processor. */
        if (!may_be_known(start, name_size)) {
            *l.value_end = '\0';
        } else if (IS_WORD(start, name_size, "host")) {
            if (p.host || skip_authority(l.value) != l.value_end)
                return -400;
            *l.value_end = '\0';
            p.host = l.value;
        } else {
            *l.value_end = '\0';
            if (!note_field(&p, field))
                return -400;
        }
        *l.colon = '\0';
        start = l.end + 2;
    }
    head->field_count = (size_t)(field - head->fields);
    int status = conclude(&p);
    return status != 0 ? -status : start + 2 - text;
}

/* ---- Chunks (RFC 9112, 7.1). A state is named for what it expects. ---- */

typedef enum chunk_state {
    SIZE_START,
    SIZE_DIGITS,
    SEMICOLON, /* After white space. */
    NAME_START,
    NAME,
    EQUALS, /* Or a semicolon, after white space. */
    VALUE_START,
    VALUE,
    QUOTED,
    ESCAPED,
    AFTER_QUOTE,
    SIZE_LF,
    DATA_CR,
    DATA_LF,
    TRAILER_START,
    TRAILER_NAME,
    TRAILER_VALUE,
    TRAILER_LF,
    LAST_LF,
    ENDED,
    MALFORMED,
} chunk_state;

/* After a size, or a whole extension. */
static chunk_state after_item(char c)
{
    if (sley__web_is_space(c))
        return SEMICOLON;
    return c == ';' ? NAME_START : c == '\r' ? SIZE_LF : MALFORMED;
}

static chunk_state in_size(sley__http1_chunks *chunks, char c)
{
    int digit = sley__web_hex_digit(c);
    if (digit < 0)
        return chunks->state == SIZE_DIGITS ? after_item(c) : MALFORMED;
    if (chunks->size > INT64_MAX / 16)
        return MALFORMED;
    chunks->size = chunks->size * 16 + (uint64_t)digit;
    return SIZE_DIGITS;
}

static chunk_state in_extension(chunk_state state, char c)
{
    bool token = sley__web_is_token_char(c), space = sley__web_is_space(c);
    switch (state) {
    case SEMICOLON:
        return c == '\r' ? MALFORMED : after_item(c);
    case NAME_START:
        return token ? NAME : space ? NAME_START : MALFORMED;
    case NAME:
        return token ? NAME : space ? EQUALS : c == '=' ? VALUE_START : after_item(c);
    case EQUALS:
        return space ? EQUALS : c == '=' ? VALUE_START : c == ';' ? NAME_START : MALFORMED;
    case VALUE_START:
        return token ? VALUE : space ? VALUE_START : c == '"' ? QUOTED : MALFORMED;
    case VALUE:
        return token ? VALUE : after_item(c);
    case QUOTED:
        if (!sley__web_is_value_char(c))
            return MALFORMED;
        return c == '"' ? AFTER_QUOTE : c == '\\' ? ESCAPED : QUOTED;
    case ESCAPED:
        return sley__web_is_value_char(c) ? QUOTED : MALFORMED;
    default:
        return after_item(c);
    }
}

static chunk_state begin_data(sley__http1_chunks *chunks)
{
    enum { PLAIN_FRAMING = 16 }; /* A chunk's size and line ends are no overhead. */
    if (chunks->size == 0)
        return TRAILER_START;
    uint64_t credit = chunks->size + PLAIN_FRAMING;
    chunks->overhead = credit < chunks->overhead ? chunks->overhead - (uint32_t)credit : 0;
    chunks->data_left = chunks->size;
    chunks->size = 0;
    return DATA_CR;
}

static chunk_state next_state(sley__http1_chunks *chunks, char c)
{
    switch (chunks->state) {
    case SIZE_START:
    case SIZE_DIGITS:
        return in_size(chunks, c);
    case SIZE_LF:
        return c == '\n' ? begin_data(chunks) : MALFORMED;
    case DATA_CR:
        return c == '\r' ? DATA_LF : MALFORMED;
    case DATA_LF:
        return c == '\n' ? SIZE_START : MALFORMED;
    case TRAILER_START:
        return sley__web_is_token_char(c) ? TRAILER_NAME : c == '\r' ? LAST_LF : MALFORMED;
    case TRAILER_NAME:
        return sley__web_is_token_char(c) ? TRAILER_NAME : c == ':' ? TRAILER_VALUE : MALFORMED;
    case TRAILER_VALUE:
        return sley__web_is_value_char(c) ? TRAILER_VALUE : c == '\r' ? TRAILER_LF : MALFORMED;
    case TRAILER_LF:
        return c == '\n' ? TRAILER_START : MALFORMED;
    case LAST_LF:
        return c == '\n' ? ENDED : MALFORMED;
    case MALFORMED:
        return MALFORMED;
    default:
        return in_extension((chunk_state)chunks->state, c);
    }
}

ptrdiff_t sley__http1_parse_chunks(sley__http1_chunks *chunks, const char *text, size_t size)
{
    size_t taken = 0;
    while (taken < size && chunks->data_left == 0 && !chunks->ended) {
        bool too_long = ++chunks->overhead > SLEY__HTTP1_MOST_OVERHEAD;
        chunks->state = (uint8_t)(too_long ? MALFORMED : next_state(chunks, text[taken++]));
        if (chunks->state == MALFORMED)
            return -1;
        chunks->ended = chunks->state == ENDED;
    }
    return (ptrdiff_t)taken;
}
