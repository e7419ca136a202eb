/* Splits a multipart/form-data body into its fields, in place. */
#include "multipart.h"

#include "field.h"

/* ---- A header's parameters, as in `; name="a"; filename=b` ---- */

static char *skip_spaces(char *text) { return text + strspn(text, " \t"); }

/* Ends the quoted string that begins at `text`, and gives what follows it, or NULL. Browsers write
 * a quote as %22 and leave backslashes alone, and other clients put a backslash before either. A
 * browser's name may end in a backslash, so one escapes no quote that ends the header. */
static char *unquote(char *text)
{
    char *out = text;
    for (text++; *text != '"'; *out++ = *text++) {
        if (*text == '\0')
            return NULL;
        if (text[0] == '\\' && (text[1] == '\\' || (text[1] == '"' && text[2] != '\0')))
            text++;
    }
    *out = '\0';
    return text + 1;
}

/* Makes a string of the value of each parameter in `names`, which ends with NULL, and points
 * `values` at them. False if `text` is malformed or has one of them twice. */
static bool split_parameters(char *text, const char *const names[], char *values[])
{
    text = skip_spaces(text);
    for (char separator = *text; separator != '\0';) {
        if (separator != ';')
            return false;
        char *name = skip_spaces(text + 1);
        char *value = name + sley__web_token_size(name);
        if (*name == '\0')
            break;
        if (*value != '=')
            return false;
        *value++ = '\0';
        /* Clients leave out the quotes around boundaries that are no tokens. */
        char *end = *value == '"' ? unquote(value) : value + strcspn(value, "; \t");
        if (!end)
            return false;
        text = skip_spaces(end);
        separator = *text;
        *end = '\0';
        for (size_t i = 0; names[i]; i++) {
            if (!sley__text_equal_nocase(name, names[i]))
                continue;
            if (values[i])
                return false;
            values[i] = value;
        }
    }
    return true;
}

/* ---- A part's headers ---- */

/* Undoes the three escapes that browsers use in names. A percent sign itself has none. */
static char *unescape(char *name)
{
    char *out = name;
    for (const char *in = name; *in;) {
        int byte = !strncmp(in, "%22", 3)   ? '"'
                   : !strncmp(in, "%0D", 3) ? '\r'
                   : !strncmp(in, "%0A", 3) ? '\n'
                                            : 0;
        *out++ = byte ? (char)byte : *in;
        in += byte ? 3 : 1;
    }
    *out = '\0';
    return name;
}

static const char *without_folder(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/' || *path == '\\')
            name = path + 1;
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? "" : name;
}

static bool read_disposition(sley_web_form_field *field, char *text)
{
    static const char *const names[] = {"name", "filename", NULL};
    char *values[2] = {0};
    if (field->name || !sley__text_starts_nocase(text, "form-data") ||
        !split_parameters(text + strlen("form-data"), names, values) || !values[0])
        return false;
    field->name = unescape(values[0]);
    field->filename = values[1] ? without_folder(unescape(values[1])) : NULL;
    return true;
}

static bool read_header(sley_web_form_field *field, char *line)
{
    char *colon = line + sley__web_token_size(line);
    if (*colon != ':')
        return false;
    *colon = '\0';
    char *value = skip_spaces(colon + 1);
    if (sley__text_equal_nocase(line, "Content-Type"))
        field->type = value;
    return !sley__text_equal_nocase(line, "Content-Disposition") || read_disposition(field, value);
}

/* Reads the headers of the part at `line`, which a zero byte ends. Gives its contents, or NULL. */
static char *read_headers(sley_web_form_field *field, char *line, const char *part_end)
{
    while (line != part_end) {
        char *end = line + strcspn(line, "\r\n");
        if (end[0] != '\r' || end[1] != '\n')
            return NULL;
        *end = '\0';
        if (end == line)
            return end + 2;
        if (!read_header(field, line))
            return NULL;
        line = end + 2;
    }
    return line;
}

/* ---- Delimiters ---- */

/* Whether the boundary before `rest` is all of its line, and so no longer text that begins alike.
 */
static bool ends_delimiter(char *rest)
{
    return strncmp(rest, "--", 2) == 0 || strncmp(skip_spaces(rest), "\r\n", 2) == 0;
}

/* Only a delimiter's first byte is a CR, so no byte is compared more than twice. */
static char *find_delimiter(const sley__web_multipart *m, char *from)
{
    for (; (from = memchr(from, '\r', (size_t)(m->end - from))); from++)
        if (strncmp(from, m->delimiter, m->delimiter_size) == 0 &&
            ends_delimiter(from + m->delimiter_size))
            return from;
    return NULL;
}

bool sley__web_multipart_open(sley__web_multipart *m, char *parameters, char *body, size_t size)
{
    static const char *const names[] = {"boundary", NULL};
    char *boundary = NULL;
    if (!split_parameters(parameters, names, &boundary) || !boundary || *boundary == '\0' ||
        strlen(boundary) > SLEY__WEB_MOST_BOUNDARY)
        return false;
    m->delimiter_size = (size_t)snprintf(m->delimiter, sizeof m->delimiter, "\r\n--%s", boundary);
    m->end = body + size;

    /* The first delimiter needs no line ending before it, unless there is a preamble. */
    size_t bare_size = m->delimiter_size - 2;
    if (strncmp(body, m->delimiter + 2, bare_size) == 0 && ends_delimiter(body + bare_size)) {
        m->at = body + bare_size;
        return true;
    }
    char *first = find_delimiter(m, body);
    m->at = first ? first + m->delimiter_size : NULL;
    return first != NULL;
}

int sley__web_multipart_next(sley__web_multipart *m, sley_web_form_field *field)
{
    if (*m->at == '-')
        return 0;
    char *part = skip_spaces(m->at) + 2;
    char *end = find_delimiter(m, part);
    if (!end)
        return -EPROTO;
    m->at = end + m->delimiter_size;
    *end = '\0';
    *field = (sley_web_form_field){0};
    field->value = read_headers(field, part, end);
    if (!field->value || !field->name)
        return -EPROTO;
    field->size = (size_t)(end - field->value);
    return 1;
}
