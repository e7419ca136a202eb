/* Reads a request's body as a form. */
#include "multipart.h"
#include "request.h"
#include "url.h"

enum { MOST_FORM_FIELDS = 1000 };

typedef struct field_list {
    sley_web_request *req;
    sley_web_form_field *fields;
    size_t count, capacity;
} field_list;

static int add(field_list *f, sley_web_form_field field)
{
    if (field.name && f->count == MOST_FORM_FIELDS)
        return -EMSGSIZE;
    if (f->count == f->capacity) {
        size_t capacity = f->capacity ? f->capacity * 4 : 16;
        sley_web_form_field *fields = sley_web_alloc(f->req, capacity * sizeof *fields);
        if (!fields)
            return -ENOMEM;
        if (f->fields)
            memcpy(fields, f->fields, f->count * sizeof *fields);
        f->fields = fields;
        f->capacity = capacity;
    }
    f->fields[f->count++] = field;
    return 0;
}

/* Decodes in place: each string ends where its "=" or "&" was, or earlier. */
static int add_pairs(field_list *f, char *at, size_t size)
{
    int result = 0;
    for (char *end = at + size, *pair_end; result == 0 && at < end; at = pair_end + 1) {
        if (!(pair_end = memchr(at, '&', (size_t)(end - at))))
            pair_end = end;
        if (pair_end == at)
            continue;
        char *equals = memchr(at, '=', (size_t)(pair_end - at));
        char *value = equals ? equals + 1 : pair_end;
        size_t name_size = sley__web_decode(at, at, equals ? equals : pair_end, true);
        size_t value_size = sley__web_decode(value, value, pair_end, true);
        /* A name that a zero byte cuts short would pass for another. */
        result =
            strlen(at) != name_size
                ? -EPROTO
                : add(f, (sley_web_form_field){.name = at, .value = value, .size = value_size});
    }
    return result;
}

static int add_parts(field_list *f, const char *type_parameters, char *body, size_t size)
{
    sley__web_multipart parts;
    char *parameters = sley__web_keep(f->req, type_parameters, strlen(type_parameters));
    if (!parameters)
        return -ENOMEM;
    if (!sley__web_multipart_open(&parts, parameters, body, size))
        return -EPROTO;
    for (sley_web_form_field field;;) {
        int result = sley__web_multipart_next(&parts, &field);
        if (result <= 0 || (result = add(f, field)) < 0)
            return result;
    }
}

/* If `header` gives the media type `type`, this is what follows that. Otherwise it is NULL. */
static const char *after_type(const char *header, const char *type)
{
    bool same = header && sley__text_starts_nocase(header, type);
    return same && strchr("; \t", header[strlen(type)]) ? header + strlen(type) : NULL;
}

/* Gives 0, with a field of no name after the form's own. */
static ssize_t read_fields(field_list *f)
{
    const char *type = sley_web_header(f->req, "Content-Type"), *body;
    const char *multipart = after_type(type, "multipart/form-data");
    if (!multipart && !after_type(type, "application/x-www-form-urlencoded"))
        return -ENOTSUP;
    ssize_t size = sley_await(sley_web_read_body(f->req, &body));
    if (size < 0)
        return size;
    /* The body stays as it came, for the handler to read again. */
    char *copy = sley__web_keep(f->req, body, (size_t)size);
    if (!copy)
        return -ENOMEM;
    int result =
        multipart ? add_parts(f, multipart, copy, (size_t)size) : add_pairs(f, copy, (size_t)size);
    return result < 0 ? result : add(f, (sley_web_form_field){0});
}

typedef struct reading {
    sley_web_request *req;
    const sley_web_form_field **out;
} reading;

static ssize_t web_read_form(void *arg)
{
    const reading *r = arg;
    field_list f = {.req = r->req};
    ssize_t result = r->out ? sley__web_request_admit(r->req) : -EINVAL;
    if (result == 0)
        result = read_fields(&f);
    if (result == -ENOTSUP || result == -EPROTO || result == -EMSGSIZE)
        r->req->body.form_error = (int)result;
    if (result < 0)
        return result;
    *r->out = f.fields;
    return (ssize_t)f.count - 1;
}

sley_op *sley_web_read_form(sley_web_request *req, const sley_web_form_field **form)
{
    if (form)
        *form = NULL;
    return sley_task_copy(web_read_form, &(reading){req, form}, sizeof(reading));
}

const sley_web_form_field *sley_web_form_find(const sley_web_form_field *form, const char *name)
{
    for (; form && name && form->name; form++)
        if (strcmp(form->name, name) == 0)
            return form;
    return NULL;
}

const char *sley_web_form_text(const sley_web_form_field *form, const char *name)
{
    const sley_web_form_field *field = sley_web_form_find(form, name);
    return field && strlen(field->value) == field->size ? field->value : NULL;
}
