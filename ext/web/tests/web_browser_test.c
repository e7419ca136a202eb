/* Cookies, forms, redirects, events and files. */
#include "h2_peer.h"

#include "../src/file_name.h"
#include "support/scratch.h"

#include <sley/web_browser.h>
#include <sley/web_files.h>

#include <stdlib.h>

static struct h2_site site;
static struct h2_peer *p;
static sley_web_handler *handler;
static sley_web_router *router;

static ssize_t call_handler(sley_web_request *req, void *arg) { return handler(req, arg); }

static ssize_t forbid(sley_web_request *req, void *unused)
{
    (void)unused;
    return sley_await(sley_web_text(req, 401, NULL));
}

static int set_up(void **state)
{
    assert_int_equal(sley_web_router_create(&router), 0);
    assert_int_equal(sley_web_route(router, "/", call_handler, NULL), 0);
    assert_int_equal(sley_web_route(router, "/files/{path...}", sley_web_files, "site"), 0);
    assert_int_equal(sley_web_route(router, "/any/{user}/{file...}", sley_web_files, "site"), 0);
    assert_int_equal(sley_web_route(router, "/one/{name}", sley_web_files, "site"), 0);
    assert_int_equal(sley_web_route(router, "/site/{folder}/index.html", sley_web_files, "."), 0);
    assert_int_equal(sley_web_wrap(router, "/files/private", forbid, NULL), 0);
    site = h2_site_open(sley_web_dispatch, router, NULL);
    p = h2_connect(&site);
    return scratch_enter(state);
}

static int tear_down(void **state)
{
    h2_disconnect(p);
    h2_site_close(&site);
    sley_web_router_destroy(router);
    return scratch_leave(state);
}

#define served(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* Defines a handler, whose body follows. */
#define HANDLER(name) static ssize_t name(sley_web_request *req, __attribute__((unused)) void *arg)

static struct h2_reply *ask(sley_web_handler *chosen, const char *headers)
{
    handler = chosen;
    return h2_fetch(p, "GET /", headers);
}

/* The headers after Date. */
static const char *head_of(const struct h2_reply *r) { return strchr(r->head, '\n') + 1; }

/* Valid until the next call. */
static const char *header_of(const struct h2_reply *r, const char *name)
{
    static char value[256];
    const char *line = strstr(r->head, name);
    if (!line)
        return "(none)";
    line += strlen(name) + 2;
    (void)snprintf(value, sizeof value, "%.*s", (int)strcspn(line, "\n"), line);
    return value;
}

/* Valid until the next call. */
__attribute__((format(printf, 1, 2))) static const char *text(const char *format, ...)
{
    static char buffer[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(buffer, sizeof buffer, format, arguments);
    va_end(arguments);
    return buffer;
}

/* ---- Cookies ---- */

HANDLER(show_cookie)
{
    const char *value = sley_web_cookie(req, "id");
    return sley_await(sley_web_text(req, 200, value ? value : "(none)"));
}

static void a_cookie_is_found_by_its_exact_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"id=1", "1"},
        {"a=1; id=2; id=3", "2"},
        {"a=1\ncookie: id=2", "2"},
        {"xid=1; idx=2; ID=3; id; a=id=4", "(none)"},
        {";; id = a b ;", "a b"},
        {"id=", ""},
        {"id=\"quoted\"", "quoted"},
        {"id=\"", "\""},
        {"id=a+b==%20%zz%", "a+b== %zz%"},
        {"id=admin%00x", "admin%00x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(ask(show_cookie, text("cookie: %s\n", cases[i][0]))->body, cases[i][1]);
    assert_string_equal(ask(show_cookie, "")->body, "(none)");
}

HANDLER(set_cookies)
{
    sley_web_cookie_options all = {"/a",           "site.test",
                                   SLEY_MS(1500),  SLEY_WEB_SAME_SITE_STRICT,
                                   .secure = true, .for_scripts = true};
    sley_web_cookie_options gone = {.max_age = -1, .same_site = SLEY_WEB_SAME_SITE_NONE};
    check_equal(sley_web_set_cookie(req, "a", "1", NULL), 0);
    check_equal(sley_web_set_cookie(req, "b", "x; Domain=evil\r\n", &all), 0);
    check_equal(sley_web_set_cookie(req, "c", "", &gone), 0);
    return sley_await(sley_web_respond(req, 204, NULL, NULL, 0));
}

static void cookies_are_set_with_safe_defaults(void **state)
{
    (void)state;
    assert_string_equal(head_of(ask(set_cookies, "")),
                        "set-cookie: a=1; Path=/; SameSite=Lax; HttpOnly\n"
                        "set-cookie: b=x%3B%20Domain=evil%0D%0A; Path=/a; Domain=site.test; "
                        "Max-Age=2; SameSite=Strict; Secure\n"
                        "set-cookie: c=; Path=/; Max-Age=0; SameSite=None; Secure; HttpOnly\n");
}

static char every_byte[259] = "%41";

HANDLER(set_every_byte)
{
    check_equal(sley_web_set_cookie(req, "id", every_byte, NULL), 0);
    return sley_await(sley_web_text(req, 200, NULL));
}

static void any_string_comes_back_from_a_cookie(void **state)
{
    (void)state;
    for (int i = 1; i < 256; i++)
        every_byte[2 + i] = (char)i;
    const char *pair = strstr(ask(set_every_byte, "")->head, "id=");
    const char *header = text("cookie: %.*s\n", (int)strcspn(pair, ";"), pair);
    assert_string_equal(ask(show_cookie, header)->body, every_byte);
}

HANDLER(set_bad_cookies)
{
    static char large[4097];
    const sley_web_cookie_options bad[] = {
        {.path = "/; Secure"},      {.path = "/\r\nX: 1"}, {.path = "relative"}, {.max_age = 3600},
        {.max_age = SLEY_S(1) - 1}, {.domain = "a;b"},     {.same_site = 3},     {.reserved = {1}}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        check_equal(sley_web_set_cookie(req, "a", "1", &bad[i]), -EINVAL);
    const char *const names[] = {NULL, "", "a=b", "a;", "a b", "a\r\n"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_equal(sley_web_set_cookie(req, names[i], "1", NULL), -EINVAL);
    check_equal(sley_web_set_cookie(req, "a", NULL, NULL), -EINVAL);
    memset(large, 'a', sizeof large - 1);
    check_equal(sley_web_set_cookie(req, "a", large, NULL), -EMSGSIZE);
    return sley_await(sley_web_respond(req, 204, NULL, NULL, 0));
}

static void a_bad_cookie_is_refused(void **state)
{
    (void)state;
    assert_string_equal(head_of(ask(set_bad_cookies, "")), "");
    assert_int_equal(log_take("is not set"), 16);
}

/* ---- Forms ---- */

static const char urlencoded[] = "application/x-www-form-urlencoded";
static const char multipart[] = "multipart/form-data; boundary=B";

static struct h2_reply *post(const char *type, const char *body, size_t size)
{
    struct h2_reply *r = h2_ask(p, "POST /", text("content-type: %s\n", type), true);
    h2_upload(p, r, body, size, true);
    return h2_await(p, r);
}

#define POST(type, literal) post(type, literal, sizeof(literal) - 1)

HANDLER(show_form)
{
    const sley_web_form_field *form;
    ssize_t result = sley_await(sley_web_read_form(req, &form)), count = result;
    if (result >= 0)
        result = sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE));
    for (ssize_t i = 0; result >= 0 && i < count && i < 10; i++) {
        const sley_web_form_field *f = &form[i];
        result =
            sley_await(sley_web_printf(req, "[%s|%zu|%s|%s|%s]", f->name, f->size, f->value,
                                       f->filename ? f->filename : "-", f->type ? f->type : "-"));
    }
    check(count < 0 ? !form : !form[count].name);
    return result;
}

static void an_urlencoded_form_is_decoded(void **state)
{
    (void)state;
    handler = show_form;
    assert_string_equal(POST(urlencoded, "a+b=%26+%zz&&flag&=x=y&z=1%002&last=")->body,
                        "[a b|5|& %zz|-|-][flag|0||-|-][|3|x=y|-|-][z|3|1|-|-][last|0||-|-]");
    assert_int_equal(POST("Application/X-WWW-Form-URLEncoded ; charset=utf-8", "")->status, 200);
    assert_int_equal(POST(urlencoded, "admin%00x=1")->status, 400);
}

#define PART(parameters) "--B\r\nContent-Disposition: form-data" parameters "\r\n"

static void a_multipart_form_is_split(void **state)
{
    (void)state;
    handler = show_form;
    assert_string_equal(
        POST(multipart, PART("; name=\"a\"") "\r\none\r\n--Bx\r\n\r\n" PART(
                            "; "
                            "filename=\"C:\\dir\\a;%22b.txt\"; "
                            "name=f") "content-TYPE: "
                                      "x/"
                                      "y\r\n\r\n1\0002\r"
                                      "\n" PART("; "
                                                "name="
                                                "\"q\\\"q\"; "
                                                "filename=\"../"
                                                "..\"") "\r\n\r"
                                                        "\n" PART("; "
                                                                  "na"
                                                                  "me"
                                                                  "="
                                                                  "\""
                                                                  "en"
                                                                  "d"
                                                                  "\\"
                                                                  "\"") "\r\n--B--\r\nepilogue")
            ->body,
        "[a|11|one\r\n--Bx\r\n|-|-][f|3|1|a;\"b.txt|x/y][q\"q|0|||-][end\\|0||-|-]");
    assert_string_equal(
        POST("multipart/form-data;charset=x; BOUNDARY=\"a b\"",
             "preamble\r\n--a b \t\r\ncontent-disposition:form-data;name=n\r\n\r\nv\r\n--a b--")
            ->body,
        "[n|1|v|-|-]");
    assert_int_equal(POST(multipart, "--B--\r\n")->status, 200);
}

static void a_malformed_multipart_form_gets_400(void **state)
{
    (void)state;
    handler = show_form;
    static const char *const bodies[] = {
        "--B\r\n\r\nno name\r\n--B--",
        "--B\r\n--B--",
        PART("") "\r\n\r\n--B--",
        PART("; name=a; name=b") "\r\n\r\n--B--",
        PART("; name=\"open") "\r\n\r\n--B--",
        PART("; name=\"a\"b") "\r\n\r\n--B--",
        PART("; name=a") "Content-Disposition: form-data; name=b\r\n\r\n\r\n--B--",
        PART("; name=a") "no colon\r\n\r\n\r\n--B--",
        PART("; name=a\nX: 1") "\r\n\r\n--B--",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_int_equal(post(multipart, bodies[i], strlen(bodies[i]))->status, 400);
    static const char whole[] = PART("; name=\"a\"") "\r\nvalue\r\n--B--";
    for (size_t size = 0; size < sizeof whole; size++)
        assert_int_equal(post(multipart, whole, size)->status, size < strlen(whole) ? 400 : 200);
    assert_int_equal(POST("multipart/form-data", "----")->status, 400);
    assert_int_equal(POST("multipart/form-data; boundary=", "----")->status, 400);
}

static void a_damaged_multipart_form_is_read_or_refused(void **state)
{
    (void)state;
    handler = show_form;
    static const char bytes[] = "\r\n-B\"\\;=: ";
    for (int i = 0; i < 300; i++) {
        char body[] =
            PART("; name=\"a\"; filename=\"b\"") "\r\n1\r\n" PART("; name=c") "\r\n\r\n--B--";
        for (int changes = 0; changes < 2; changes++)
            body[random_below(sizeof body - 1)] = bytes[random_below(sizeof bytes)];
        int status = POST(multipart, body)->status;
        assert_true(status == 200 || status == 400);
    }
}

static int post_repeated(const char *type, const char *piece, size_t count, const char *end)
{
    char *body = malloc(count * strlen(piece) + strlen(end) + 1), *at = body;
    assert_non_null(body);
    for (size_t i = 0; i <= count; i++)
        at += sprintf(at, "%s", i < count ? piece : end);
    int status = post(type, body, (size_t)(at - body))->status;
    free(body);
    return status;
}

static void a_form_has_1000_fields_and_1_mib_at_most(void **state)
{
    (void)state;
    handler = show_form;
    assert_int_equal(post_repeated(urlencoded, "a&", 1000, ""), 200);
    assert_int_equal(post_repeated(urlencoded, "a&", 1001, ""), 413);
    assert_int_equal(post_repeated(multipart, PART("; name=a") "\r\n\r\n", 1000, "--B--"), 200);
    assert_int_equal(post_repeated(multipart, PART("; name=a") "\r\n\r\n", 1001, "--B--"), 413);
    assert_int_equal(post_repeated(urlencoded, "12345678", MIB(1) / 8, "9"), 413);
    assert_int_equal(post_repeated(multipart, "\r\n--B  x", MIB(1) / 8, ""), 400);
}

HANDLER(take_form_or_text)
{
    const sley_web_form_field *form;
    const char *body;
    if (sley_await(sley_web_read_form(req, &form)) >= 0) {
        check(strcmp(sley_web_form_text(form, "a"), "1") == 0);
        check(sley_web_form_find(sley_web_form_find(form, "a") + 1, "a") == &form[2]);
        check(!sley_web_form_text(form, "zero") && sley_web_form_find(form, "zero"));
        check(!sley_web_form_text(form, "A") && !sley_web_form_find(NULL, "a"));
    }
    ssize_t result = sley_await(sley_web_read_body(req, &body));
    return result < 0 ? result : sley_await(sley_web_text(req, 200, body));
}

static void the_body_stays_readable_whether_or_not_it_is_a_form(void **state)
{
    (void)state;
    handler = show_form;
    assert_int_equal(POST("application/json", "{}")->status, 415);
    handler = take_form_or_text;
    assert_string_equal(POST("application/json", "{}")->body, "{}");
    assert_string_equal(POST(multipart, "junk")->body, "junk");
    assert_string_equal(POST(urlencoded, "a=1&zero=%00&a=2")->body, "a=1&zero=%00&a=2");
}

/* ---- Redirects and events ---- */

HANDLER(redirect)
{
    check_equal(sley_await(sley_web_redirect(req, 304, "/")), -EINVAL);
    check_equal(sley_await(sley_web_redirect(req, 302, NULL)), -EINVAL);
    return sley_await(sley_web_redirect(req, 303, "/\\evil/\t\xc3\xa9 %41?a=<b>&c#d\r\nX: 1"));
}

static void a_redirect_encodes_what_a_url_cannot_hold(void **state)
{
    (void)state;
    struct h2_reply *r = ask(redirect, "");
    assert_int_equal(r->status, 303);
    assert_string_equal(head_of(r),
                        "content-length: 0\n"
                        "location: /%5Cevil/%09%C3%A9%20%41?a=%3Cb%3E&c#d%0D%0AX:%201\n");
    assert_int_equal(log_take("sley_web_redirect needs"), 2);
}

HANDLER(send_events)
{
    const sley_web_event good[] = {
        {.data = "plain"},
        {" a\r\n\r\nevent: forged\rb\n", "tick", "7", SLEY_US(1500), {0}},
        {0},
        {.data = ""},
    };
    const sley_web_event bad[] = {
        {"x", .name = "a\ndata: b"}, {"x", .id = "1\r"}, {"x", .retry = -1}, {.reserved = {1}}};
    check_equal(sley_await(sley_web_begin_events(req)), 0);
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        check(sley_await(sley_web_send_event(req, &good[i])) > 0);
        check_equal(sley_await(sley_web_send_event(req, &bad[i])), -EINVAL);
    }
    return 0;
}

static void text_stays_inside_its_event(void **state)
{
    (void)state;
    struct h2_reply *r = ask(send_events, "");
    assert_string_equal(head_of(r), "content-type: text/event-stream\ncache-control: no-cache\n"
                                    "x-accel-buffering: no\n");
    assert_string_equal(r->body, "data: plain\n\n"
                                 "event: tick\nid: 7\nretry: 2\n"
                                 "data:  a\ndata: \ndata: event: forged\ndata: b\ndata: \n\n"
                                 ":\n\n"
                                 "data: \n\n");
    assert_int_equal(log_take("an event is not sent"), 4);
}

/* ---- Files ---- */

#define DATE "Tue, 29 Feb 2000 01:02:03 GMT"
static const sley_ns modified = SLEY_S(951786123) + 200; /* Windows counts in 100 ns. */

static void make_site(void)
{
    const char *const folders[] = {"site/sub", "site/private", "site/.git", "site/.well-known"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        assert_int_equal(sley_await(sley_dir_make_all(folders[i], 0700)), 0);
        put_text(text("%s/index.html", folders[i]), folders[i]);
    }
    put_text("secret", "secret");
    put_text("site/digits.TXT", "0123456789");
    put_text("site/empty", "");
    assert_int_equal(sley_await(sley_path_set_times("site/digits.TXT", modified, modified)), 0);
}

static struct h2_reply *get_digits(const char *headers)
{
    return h2_fetch(p, "GET /files/digits.TXT", headers);
}

static void a_file_has_its_type_and_validators(void **state)
{
    (void)state;
    make_site();
    static const char head[] = "content-type: text/plain; charset=utf-8\ncontent-length: 10\n"
                               "etag: \"d356c6fa38faec8-a\"\nlast-modified: " DATE "\n"
                               "accept-ranges: bytes\n";
    struct h2_reply *r = get_digits("");
    assert_string_equal(head_of(r), head);
    assert_string_equal(r->body, "0123456789");
    r = h2_fetch(p, "HEAD /files/digits.TXT", "range: bytes=1-2\n");
    assert_true(r->status == 200 && r->ended && r->size == 0);
    assert_string_equal(head_of(r), head);

    r = h2_fetch(p, "GET /files/empty", "");
    assert_true(r->status == 200 && r->ended && r->size == 0);
    assert_string_equal(header_of(r, "content-type"), "application/octet-stream");
    put_file("site/a b%\xc3\xa9+.png", pattern_at(0), MIB(1) + 1);
    r = h2_fetch(p, "GET /files/a%20b%25%C3%A9+.png", "");
    assert_true(r->ended && r->size == MIB(1) + 1 && r->is_pattern);
    assert_string_equal(header_of(h2_fetch(p, "PUT /files/empty", ""), "allow"), "GET, HEAD");
}

static void the_parameter_that_ends_the_route_names_the_file(void **state)
{
    (void)state;
    make_site();
    assert_string_equal(h2_fetch(p, "GET /any/ann/sub/index.html", "")->body, "site/sub");
    assert_string_equal(h2_fetch(p, "GET /one/digits.TXT", "")->body, "0123456789");
    /* This route ends in a literal, so the whole path is the name. */
    assert_string_equal(h2_fetch(p, "GET /site/sub/index.html", "")->body, "site/sub");
}

static void a_folder_gives_its_index(void **state)
{
    (void)state;
    make_site();
    assert_string_equal(h2_fetch(p, "GET /files/sub/", "")->body, "site/sub");
    assert_string_equal(h2_fetch(p, "GET /files/.well-known/", "")->body, "site/.well-known");
    assert_string_equal(header_of(h2_fetch(p, "GET /files/sub?a=1", ""), "location"), "./sub/?a=1");
    assert_int_equal(h2_fetch(p, "GET /files/", "")->status, 404);
}

static void one_range_is_served_and_others_are_ignored(void **state)
{
    (void)state;
    make_site();
    static const struct {
        const char *range;
        int status;
        const char *content_range, *body;
    } cases[] = {
        {"bytes=2-4", 206, "bytes 2-4/10", "234"},
        {"Bytes=9-9", 206, "bytes 9-9/10", "9"},
        {"bytes=7-", 206, "bytes 7-9/10", "789"},
        {"bytes=-2", 206, "bytes 8-9/10", "89"},
        {"bytes=-11", 206, "bytes 0-9/10", "0123456789"},
        {"bytes=8-99999999999999999999999", 206, "bytes 8-9/10", "89"},
        {"bytes=10-", 416, "bytes */10", ""},
        {"bytes=-0", 416, "bytes */10", ""},
        {"bytes=18446744073709551617-", 416, "bytes */10", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct h2_reply *r = get_digits(text("range: %s\n", cases[i].range));
        assert_int_equal(r->status, cases[i].status);
        assert_string_equal(header_of(r, "content-range"), cases[i].content_range);
        assert_string_equal(r->body, cases[i].body);
    }
    const char *const ignored[] = {"bytes=4-2", "bytes=0-1,3-4", "bytes=-", "bytes=", "lines=1-2"};
    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        struct h2_reply *r = get_digits(text("range: %s\n", ignored[i]));
        assert_true(r->status == 200 && r->size == 10);
    }
    assert_int_equal(h2_fetch(p, "GET /files/empty", "range: bytes=0-\n")->status, 416);
    assert_int_equal(h2_fetch(p, "GET /files/empty", "range: bytes=-1\n")->status, 200);
}

#define ETAG "\"d356c6fa38faec8-a\""
#define EARLIER "Tue, 29 Feb 2000 01:02:02 GMT"

static void conditions_are_weighed_in_the_order_of_the_rfc(void **state)
{
    (void)state;
    make_site();
    static const struct {
        const char *headers;
        int status;
    } cases[] = {
        {"if-none-match: " ETAG, 304},
        {"if-none-match: \"a,b\", W/" ETAG, 304},
        {"if-none-match: *", 304},
        {"if-none-match: \"other\"\nif-modified-since: " DATE, 200},
        {"if-modified-since: " DATE, 304},
        {"if-modified-since: " EARLIER, 200},
        {"if-modified-since: Tuesday, 29-Feb-00 01:02:03 GMT", 304},
        {"if-modified-since: Tuesday, 29-Feb-99 01:02:03 GMT", 200},
        {"if-modified-since: Wed Mar  1 00:00:00 2000", 304},
        {"if-modified-since: Thu, 29 Feb 2001 01:02:03 GMT", 200},
        {"if-modified-since: Thu, 01 Foo 2001 01:02:03 GMT", 200},
        {"if-modified-since: " DATE "x", 200},
        {"if-match: " ETAG "\nif-unmodified-since: " EARLIER, 200},
        {"if-match: W/" ETAG, 412},
        {"if-match: \"open\nif-none-match: *", 412},
        {"if-unmodified-since: " DATE, 200},
        {"if-unmodified-since: " EARLIER, 412},
        {"range: bytes=1-\nif-range: " ETAG, 206},
        {"range: bytes=1-\nif-range: " DATE, 206},
        {"range: bytes=1-\nif-range: W/" ETAG, 200},
        {"range: bytes=99-\nif-range: " EARLIER, 200},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (get_digits(text("%s\n", cases[i].headers))->status != cases[i].status)
            fail_msg("%s", cases[i].headers);
    assert_string_equal(head_of(get_digits("if-none-match: *\n")),
                        "etag: " ETAG "\nlast-modified: " DATE "\n");
    assert_int_equal(sley_await(sley_path_set_times("site/digits.TXT", 0, modified + SLEY_MS(1))),
                     0);
    assert_int_equal(get_digits("if-none-match: " ETAG "\n")->status, 200);
}

/* The server's own check of paths does not cover a name from elsewhere. */
HANDLER(send_what_the_header_names)
{
    ssize_t result =
        sley_await(sley_web_send_file(req, "site", sley_web_header(req, "name"), "x/y"));
    return result == -ENOENT ? sley_await(sley_web_text(req, 404, NULL)) : result;
}

static void assert_not_served(const char *path)
{
    int status = h2_fetch(p, text("GET /files/%s", path), "")->status;
    if (status != 400 && status != 401 && status != 404)
        fail_msg("%s gives %d", path, status);
    if (ask(send_what_the_header_names, text("name: %s\n", path))->status != 404)
        fail_msg("the name %s is found", path);
}

static void a_name_in_another_case_is_not_found(void **state)
{
    (void)state;
    make_site();
    assert_not_served("PRIVATE/index.html");
    assert_not_served("digits.txt");
}

static void no_symbolic_link_is_followed(void **state)
{
    (void)state;
    make_site();
    assert_int_equal(sley_await(sley_path_symlink("../secret", "site/link")), 0);
    assert_int_equal(sley_await(sley_path_symlink("..", "site/up")), 0);
    assert_not_served("link");
    assert_not_served("up/secret");
    assert_not_served("up/");
}

static void no_path_leaves_the_folder(void **state)
{
    (void)state;
    make_site();
    static const char *const paths[] = {
        "../secret",         "%2e%2e/secret",        "..%2fsecret",       "sub/../../secret",
        "..\\secret",        "..%5csecret",          "%252e%252e/secret", "%c0%ae%c0%ae/secret",
        "digits.TXT%00.png", ".git/index.html",      "%2egit/",           "/private/",
        "%2fprivate/",       "private%2findex.html", "./private/",        "digits.TXT/",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_not_served(paths[i]);
    assert_int_equal(h2_fetch(p, text("GET /files/%0300d", 1), "")->status, 404);
    struct h2_reply *r = ask(send_what_the_header_names, "name: sub/index.html\n");
    assert_string_equal(header_of(r, "content-type"), "x/y");
}

static void names_that_mean_more_to_windows_are_refused_there(void **state)
{
    (void)state;
    static const char *const special[] = {
        "C:/secret",    "C:secret", "a.txt::$DATA", "NUL",     "sub/con.txt", "aux .tar.gz",
        "COM1",         "lpt9.x/a", "com\xc2\xb2",  "CONOUT$", "a.php.",      "a /b",
        "GIT~1/config", "a*",       "a?",           "a<",
    };
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (sley__web_may_serve(special[i], true) || !sley__web_may_serve(special[i], false))
            fail_msg("%s", special[i]);
    const char *const plain[] = {"console.js", "null/a.con", "com10", "com", "a b/c~", "lptx"};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        assert_true(sley__web_may_serve(plain[i], true));
    assert_false(sley__web_may_serve("\\\\host\\share", true));
}

static void a_file_that_shrinks_does_not_look_whole(void **state)
{
    (void)state;
    make_site();
    put_file("site/large", pattern_at(0), MIB(8));
    p->keeps_windows = true;
    struct h2_reply *r = h2_ask(p, "GET /files/large", "", false);
    h2_until(p, r->size > 0);
    put_text("site/large", "");
    h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, MIB(8));
    assert_true(h2_await(p, r)->reset && !r->ended);
    assert_logged_once("the handler failed");
}

RUN_TESTS(served(a_cookie_is_found_by_its_exact_name), served(cookies_are_set_with_safe_defaults),
          served(any_string_comes_back_from_a_cookie), served(a_bad_cookie_is_refused),
          served(an_urlencoded_form_is_decoded), served(a_multipart_form_is_split),
          served(a_malformed_multipart_form_gets_400),
          served(a_damaged_multipart_form_is_read_or_refused),
          served(a_form_has_1000_fields_and_1_mib_at_most),
          served(the_body_stays_readable_whether_or_not_it_is_a_form),
          served(a_redirect_encodes_what_a_url_cannot_hold), served(text_stays_inside_its_event),
          served(a_file_has_its_type_and_validators), served(a_folder_gives_its_index),
          served(the_parameter_that_ends_the_route_names_the_file),
          served(one_range_is_served_and_others_are_ignored),
          served(conditions_are_weighed_in_the_order_of_the_rfc), served(no_path_leaves_the_folder),
          served(a_name_in_another_case_is_not_found), served(no_symbolic_link_is_followed),
          served(names_that_mean_more_to_windows_are_refused_there),
          served(a_file_that_shrinks_does_not_look_whole))
