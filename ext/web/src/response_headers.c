/* Keeps the headers that a handler sets, and refuses text that could break out of one. */
#include "request.h"

enum { MOST_BYTES = 64 * 1024, FIRST_CAPACITY = 8 };

static bool is_reserved(const char *name)
{
    static const char *const names[] = {"Connection", "Content-Length", "Date", "Keep-Alive",
                                        "Transfer-Encoding"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (sley__text_equal_nocase(name, names[i]))
            return true;
    return false;
}

static int refuse(const char *name, int error, const char *why)
{
    sley_log("the response's header \"%.100s\" was not set: %s", name ? name : "", why);
    return error;
}

/* The array doubles whenever its count is a power of two. */
static bool make_room(sley_web_request *req)
{
    sley__web_response *r = &req->response;
    size_t count = r->field_count;
    if (count != 0 && (count < FIRST_CAPACITY || (count & (count - 1)) != 0))
        return true;
    sley__web_field *fields =
        sley_web_alloc(req, (count ? 2 * count : FIRST_CAPACITY) * sizeof *fields);
    if (fields)
        r->fields = count ? memcpy(fields, r->fields, count * sizeof *fields) : fields;
    return fields != NULL;
}

static size_t bytes_of(const sley__web_field *field)
{
    return (size_t)field->name_size + field->value_size;
}

static int store(sley_web_request *req, const char *name, const char *value, size_t value_size,
                 bool replace)
{
    sley__web_response *r = &req->response;
    size_t name_size = strlen(name), count = 1, bytes = name_size + value_size;
    for (size_t i = 0; i < r->field_count; i++) {
        if (!replace || !sley__text_equal_nocase(r->fields[i].name, name)) {
            count++;
            bytes += bytes_of(&r->fields[i]);
        }
    }
    if (count > SLEY__WEB_MOST_FIELDS || bytes > MOST_BYTES)
        return refuse(name, -EMSGSIZE, "a response may have 100 headers, of 64 KiB in all");
    sley__web_field field = {sley__web_keep(req, name, name_size),
                             sley__web_keep(req, value, value_size), (uint32_t)name_size,
                             (uint32_t)value_size};
    if (!field.name || !field.value || !make_room(req))
        return -ENOMEM;
    if (count <= r->field_count)
        for (size_t i = 0, kept = 0; i < r->field_count; i++)
            if (!sley__text_equal_nocase(r->fields[i].name, name))
                r->fields[kept++] = r->fields[i];
    r->fields[count - 1] = field;
    r->field_count = count;
    r->field_bytes = bytes;
    return 0;
}

static int put(sley_web_request *req, const char *name, const char *value, bool replace)
{
    sley__web_response *r = &req->response;
    if (r->state != SLEY__WEB_UNSENT)
        return refuse(name, -EALREADY, "the response has begun");
    if (!name || !*name || name[sley__web_token_size(name)] != '\0')
        return refuse(name, -EINVAL, "its name is no token");
    if (!value || !sley__web_is_value(value))
        return refuse(name, -EINVAL, "its value is NULL, or has a control character");
    if (sley__text_equal_nocase(name, "Connection") && sley__text_equal_nocase(value, "close")) {
        r->close = true;
        return 0;
    }
    if (is_reserved(name))
        return refuse(name, -EINVAL, "sley writes it");

    value += strspn(value, " \t");
    size_t size = strlen(value);
    while (size > 0 && sley__web_is_space(value[size - 1]))
        size--;
    if (!sley__text_equal_nocase(name, "Content-Type"))
        return store(req, name, value, size, replace);
    const char *type = sley__web_keep(req, value, size);
    if (!type)
        return -ENOMEM;
    r->type = type;
    r->type_size = size;
    return 0;
}

int sley_web_set_header(sley_web_request *req, const char *name, const char *value)
{
    return put(req, name, value, true);
}

int sley_web_add_header(sley_web_request *req, const char *name, const char *value)
{
    return put(req, name, value, false);
}
