/* Parses the heads of HTTP/1.1 requests, and the framing of chunked bodies. */
#include "http1_parser.h"

/* ---- Scanning, 16 bytes at a time. The compiler's vectors become the processor's, or plain words.
 * Every scan stops at a zero byte, so the padding keeps it inside the text. ---- */

typedef unsigned char block __attribute__((vector_size(16)));
typedef signed char marks __attribute__((vector_size(16))); /* -1 for a byte that stops a scan. */

#define INLINE static inline __attribute__((always_inline))

/* The index of the first marked byte in eight that have one. */
INLINE size_t first_mark(uint64_t eight)
{
    bool little_endian = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    return (size_t)(little_endian ? __builtin_ctzll(eight) : __builtin_clzll(eight)) / 8;
}

INLINE char *scan(char *at, marks (*stops)(block))
{
    for (;; at += sizeof(block)) {
        block bytes;
        uint64_t halves[2];
        memcpy(&bytes, at, sizeof bytes);
        marks found = stops(bytes);
        memcpy(halves, &found, sizeof halves);
        if (halves[0])
            return at + first_mark(halves[0]);
        if (halves[1])
            return at + 8 + first_mark(halves[1]);
    }
}

/* Marks what is outside `first` to `last`, with one addition and one signed comparison. */
INLINE marks outside(block bytes, int first, int last)
{
    return (marks)((marks)(bytes + (unsigned char)(128 - first)) > (signed char)(last - first - 128));
}

INLINE marks controls(block b) { return (marks)((b & 0xe0) == 0) | (marks)(b == 0x7f); }
INLINE marks target_ends(block b) { return controls(b) | (marks)(b == ' ') | (marks)(b == '#'); }
INLINE marks word_ends(block b) { return outside(b | 0x20, 'a', 'z') & (marks)(b != '-'); }

INLINE marks host_name_ends(block b)
{
    return outside(b | 0x20, 'a', 'z') & outside(b, '0', '9') & outside(b, '-', '.');
}

/* Most tokens have only letters and hyphens, and are followed by `usual_end`. */
INLINE char *skip_token(char *at, char usual_end)
{
    at = scan(at, word_ends);
    if (*at != usual_end)
        at += sley__web_token_size(at);
    return at;
}

INLINE char *skip_value(char *at)
{
    at = scan(at, controls);
    while (__builtin_expect(*at == '\t', 0))
        at = scan(at + 1, controls);
    return at;
}

INLINE bool is_line_end(const char *at) { return memcmp(at, "\r\n", 2) == 0; }

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Compares `size` bytes, at least 4, with `lower` in any letter case. `text` has no control
 * characters, and `lower` only letters, digits and hyphens, so setting one bit folds the case. */
INLINE bool is_word(const char *text, const char *lower, size_t size)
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
        at = scan(at, host_name_ends);
        bool escape =
            *at == '%' && sley__web_hex_digit(at[1]) >= 0 && sley__web_hex_digit(at[2]) >= 0;
        if (!escape && (*at == '\0' || !strchr("_~!$&'()*+;=", *at)))
            return at;
    }
}

/* Skips a host and its port. A comma is not taken: a proxy may have joined two hosts with it. */
INLINE char *skip_authority(char *start)
{
    char *at = scan(start, host_name_ends);
    if (*at != '\r' && *at != ':')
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
INLINE ptrdiff_t parse_request_line(sley__http1_head *head, char *text, const char *end)
{
    char *method = text;
    for (int i = 0; is_line_end(method) && i < MOST_BLANK_LINES; i++)
        method += 2;
    char *space = memcmp(method, "GET ", 4) == 0 ? method + 3 : skip_token(method, ' ');
    if (*space != ' ' || space == method)
        return mismatch(space, end);
    char *target = space + 1, *version = scan(target, target_ends);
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

INLINE void note_connection(parser *p, const sley__web_field *field)
{
    if (IS_WORD(field->value, field->value_size, "keep-alive")) {
        p->keeps_alive = true;
    } else {
        p->closes |= sley__web_list_has(field->value, "close");
        p->keeps_alive |= sley__web_list_has(field->value, "keep-alive");
        p->connection_upgrades |= sley__web_list_has(field->value, "upgrade");
    }
}

/* Ends the field's strings, and takes in what it says about the message. False if that is invalid.
 * Where it can, it reads before it writes the zero bytes: a wide load of a byte that has just been
 * stored stalls the processor. */
INLINE bool note_field(parser *p, const sley__web_field *field, char *name, char *value)
{
    size_t size = field->name_size;
    if (IS_WORD(name, size, "host")) {
        if (p->host || skip_authority(value) != value + field->value_size)
            return false;
        p->host = value;
    }
    name[size] = value[field->value_size] = '\0';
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

/* Judges the fields together. Gives 0, or a status. */
INLINE int conclude(const parser *p)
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
    char *line = text + first_line;
    for (; !is_line_end(line); field++) {
        /* The two scans start together, so that the next line does not wait for this name. */
        char *colon = skip_token(line, ':'), *line_end = skip_value(line);
        if (*colon != ':' || colon == line)
            return mismatch(colon, end);
        if (!is_line_end(line_end))
            return mismatch(line_end, end);
        if (field == head->fields + SLEY__WEB_MOST_FIELDS)
            return -431;
        char *value = colon + 1, *value_end = line_end;
        while (sley__web_is_space(*value))
            value++;
        while (sley__web_is_space(value_end[-1]) && value_end > value)
            value_end--;
        *field = (sley__web_field){line, value, (uint32_t)(colon - line),
                                   (uint32_t)(value_end - value)};
        if (!note_field(&p, field, line, value))
            return -400;
        line = line_end + 2;
    }
    head->field_count = (size_t)(field - head->fields);
    int status = conclude(&p);
    return status != 0 ? -status : line + 2 - text;
}

/* ---- Chunks (RFC 9112, 7.1). A state is named for what it expects. ---- */

typedef enum chunk_state {
    SIZE_START,
    SIZE,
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
        return chunks->state == SIZE ? after_item(c) : MALFORMED;
    if (chunks->size > INT64_MAX / 16)
        return MALFORMED;
    chunks->size = chunks->size * 16 + (uint64_t)digit;
    return SIZE;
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
    case SIZE:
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
