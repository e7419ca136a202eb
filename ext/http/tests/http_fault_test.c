/* The HTTP client given bad input, and against a scripted server that misbehaves. */
#include "script.h"

#include "support/scratch.h"
#include "support/turkish.h"

#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static sley_future *spawn_fetch(sley_http_request request)
{
    sley_http_response_free(&response);
    return sley_spawn(sley_http_fetch(&request, &response));
}

static void assert_cancels(sley_future *fetching, bool sent, int result)
{
    sley_ns start = steady_now();
    sley_future_cancel(fetching);
    assert_int_equal(join_and_release(fetching), result);
    assert_prompt(start);
    assert_int_equal(response.sent, sent);
    assert_why(sent ? "after it was sent" : "before it was sent");
}

static void bad_requests_are_refused_and_never_sent(void **state)
{
    (void)state;
    const char *url = script.url;
    const struct {
        sley_http_request request;
        const char *why;
    } cases[] = {
        {{.url = url, .headers = (const char *[]){"A: b", "C: d\r\nE: f", NULL}},
         "headers[1] holds"},
        {{.url = url, .headers = (const char *[]){"A: b\n", NULL}}, "CR or LF"},
        {{.url = url, .headers = (const char *[]){"A\r: b", NULL}}, "CR or LF"},
        {{.url = url, .headers = (const char *[]){"no colon", NULL}}, "Name: value"},
        {{.url = url, .headers = (const char *[]){": b", NULL}}, "Name: value"},
        {{.url = url, .method = "GET / HTTP/1.1\r\nA:"}, "method"},
        {{.url = url, .method = ""}, "method"},
        {{.url = url, .method = "HEAD", .body = "x", .body_size = 1}, "HEAD"},
        {{.url = url, .body = "x", .source = give_pattern}, "not both"},
        {{.url = url, .body_size = 1}, "body_size"},
        {{.url = url, .version = 3}, "version"},
        {{.url = url, .key_file = "key"}, "cert_file"},
        {{.url = url_of("http", script.server.address, "/a\r\nB: c")}, "URL"},
        {{.url = ""}, "URL"},
        {{.url = NULL}, "URL"},
        {{.url = url, .reserved = {1}}, "reserved"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(fetch(cases[i].request), -EINVAL);
        assert_why(cases[i].why);
        assert_false(response.sent);
    }
    assert_int_equal(sley_await(sley_http_fetch(NULL, NULL)), -EINVAL);
    assert_int_equal(FETCH(.url = url, .headers = (const char *[]){"Empty:", "A: 1", "A: 2", NULL}),
                     200);
    assert_non_null(strstr(script.head, "\r\nEmpty:\r\nA: 1\r\nA: 2\r\n"));
    assert_int_equal(script.requests, 1);
}

static void a_request_keeps_its_own_strings(void **state)
{
    (void)state;
    char url[256], method[] = "DELETE", header[] = "A: 1";
    const char *headers[] = {header, "B: 2", NULL};
    (void)snprintf(url, sizeof url, "%s", script.url);
    sley_op *op = sley_http_fetch(
        &(sley_http_request){.url = url, .method = method, .headers = headers}, NULL);
    url[0] = method[0] = header[0] = '\0';
    headers[1] = NULL;
    assert_int_equal(sley_await(op), 200);
    assert_memory_equal(script.head, "DELETE /", 8);
    assert_non_null(strstr(script.head, "\r\nA: 1\r\nB: 2\r\n"));
}

static void only_the_final_head_is_kept(void **state)
{
    (void)state;
    const char *reply =
        "HTTP/1.1 103 Early Hints\r\nHint: x\r\n\r\n" OK
        "A:  one \r\nA: two\r\n\tmore\r\nEmpty:\r\nTransfer-Encoding: chunked\r\n\r\n"
        "0\r\nTrailer: y\r\n\r\n";
    assert_int_equal(FETCH(.url = scripted(reply, KEEP_ALIVE)), 200);
    assert_int_equal(response.header_count, 4);
    assert_string_equal(sley_http_header(&response, "a"), "one");
    assert_string_equal(response.headers[1].value, "two more");
    assert_string_equal(sley_http_header(&response, "Empty"), "");
    assert_string_equal(response.body, "");
}

static void names_ignore_case_in_a_turkish_locale(void **state)
{
    enter_turkish_locale();
    script_set_up(state);
    script.first_reply = "HTTP/1.1 302 Moved\r\nLOCATION: /\r\nContent-Length: 0\r\n\r\n";
    const char *reply = OK "X-ID: 7\r\nCONTENT-ENCODING: IDENTITY\r\nContent-Length: 2\r\n\r\nhi";
    ssize_t status = FETCH(.url = scripted(reply, KEEP_ALIVE),
                           .headers = (const char *[]){"ACCEPT-ENCODING: BR", NULL});
    const char *id = sley_http_header(&response, "x-id");
    (void)setlocale(LC_ALL, "C");
    script_tear_down(state);
    assert_int_equal(status, 200);
    assert_true(id && strcmp(id, "7") == 0);
    assert_null(strstr(script.head, "BR"));
}

static void a_response_cut_off_anywhere_is_a_failure(void **state)
{
    (void)state;
    const char *wholes[] = {HELLO, OK "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n"};
    for (size_t i = 0; i < COUNT_OF(wholes); i++) {
        for (int size = 0; wholes[i][size]; size++) {
            static char cut[128];
            (void)snprintf(cut, sizeof cut, "%.*s", size, wholes[i]);
            ssize_t result = FETCH(.url = scripted(cut, HANG_UP));
            if (result != -ENODATA && result != -ECONNRESET)
                fail_msg("'%s' gave %zd: %s", cut, result, response.why);
            assert_true(response.sent && response.why[0] && !response.body);
        }
    }
}

static ssize_t note_part(const void *data, size_t size, void *result)
{
    trace("%d:%.*s", response.status, (int)size, (const char *)data);
    return result ? *(ssize_t *)result : 0;
}

static void a_sink_gets_what_came_before_the_cut(void **state)
{
    (void)state;
    assert_int_equal(
        FETCH(.url = scripted(OK "Content-Length: 9\r\n\r\nhello", HANG_UP), .sink = note_part),
        -ENODATA);
    assert_trace("200:hello");
}

static void hostile_lengths_are_refused_at_once(void **state)
{
    (void)state;
    const char *vast = OK "Content-Length: 99999999999999999999999\r\n\r\n";
    assert_int_equal(FETCH(.url = scripted(OK "Content-Length: 16777217\r\n\r\n", STALL)),
                     -EMSGSIZE);
    assert_int_equal(FETCH(.url = scripted(vast, STALL)), -EMSGSIZE);
    assert_int_equal(FETCH(.url = scripted(vast, STALL), .sink = note_part), -EMSGSIZE);
    assert_int_equal(FETCH(.url = scripted(OK "Content-Length: -5\r\n\r\n", STALL)), -EPROTO);
    assert_int_equal(FETCH(.url = scripted("SSH-2.0-server\r\n", STALL)), -EPROTO);
    assert_int_equal(
        FETCH(.url = scripted(OK "Content-Encoding: gzip\r\n\r\nnot gzip at all", STALL)), -EPROTO);
}

static void endless_heads_and_bodies_are_bounded(void **state)
{
    (void)state;
    script.repeated = "Padding: 0123456789012345678901234567890123456789\r\n";
    assert_int_equal(FETCH(.url = scripted(OK, REPEAT)), -EMSGSIZE);
    assert_why("headers");
    assert_int_equal(FETCH(.url = scripted(OK "\r\n", REPEAT), .max_body = MIB(1)), -EMSGSIZE);
    script.repeated = "HTTP/1.1 103 Early Hints\r\n\r\n";
    assert_int_equal(FETCH(.url = scripted("", REPEAT)), -EMSGSIZE);
}

static void a_lost_connection_repeats_a_get_but_never_a_post(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = script.url), 200);
    script.drop_request = 2;
    assert_int_equal(FETCH(.url = script.url), 200);
    assert_int_equal(script.requests, 3);
    script.drop_request = 4;
    assert_int_equal(FETCH(.url = script.url, .method = "POST"), -ECONNRESET);
    assert_true(response.sent);
    assert_int_equal(FETCH(.url = script.url), 200);
    assert_int_equal(script.requests, 5);
}

static ssize_t give_result(void *buf, size_t cap, void *result)
{
    (void)buf, (void)cap;
    return *(ssize_t *)result;
}

static ssize_t give_nothing(void *buf, size_t cap, void *arg)
{
    (void)buf, (void)cap, (void)arg;
    return sley_await(sley_sleep(AGES));
}

static int refuse(void *easy, void *arg)
{
    (void)easy, (void)arg;
    return -EPERM;
}

static void failures_of_the_users_functions_fail_the_request(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = script.url, .prepare = refuse), -EPERM);
    assert_int_equal(FETCH(.url = script.url, .sink = note_part, .arg = &(ssize_t){-ENOSPC}),
                     -ENOSPC);
    assert_trace("200:hello");
    const char *url = scripted("", STALL);
    assert_int_equal(
        FETCH(.url = url, .source = give_result, .body_size = 9, .arg = &(ssize_t){-EIO}), -EIO);
    assert_why("source");
    assert_int_equal(FETCH(.url = url, .source = give_result, .body_size = 9, .arg = &(ssize_t){0}),
                     -EINVAL);
    assert_why("9 bytes short");
    assert_int_equal(
        FETCH(.url = url, .source = give_result, .body_size = 9, .arg = &(ssize_t){10}), -EINVAL);
}

static void an_early_answer_cancels_the_source(void **state)
{
    (void)state;
    const char *url = scripted("HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n", HANG_UP);
    assert_int_equal(FETCH(.url = url, .source = give_nothing, .body_size = 9), 413);
}

static void a_source_is_not_asked_to_begin_again(void **state)
{
    (void)state;
    struct flow flow = {.size = 9};
    struct port port = listening_port(LOOPBACK4);
    sley_future *fetching =
        spawn_fetch((sley_http_request){.url = url_of("http", port.address, "/"),
                                        .source = give_pattern,
                                        .body_size = 9,
                                        .arg = &flow});
    run_until(flow.given == flow.size);
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(5))), 0);
    int peer = raw_accept(port.fd);
    raw_send(peer, "HTTP/1.1 307 Again\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n");
    assert_int_equal(join_and_release(fetching), -ESPIPE);
    close(peer);
    close(port.fd);
}

static void a_server_that_does_not_read_holds_the_source_back(void **state)
{
    (void)state;
    struct flow flow = {.size = SIZE_MAX};
    struct port port = listening_port(LOOPBACK4);
    limit_kernel_buffers(port.fd);
    sley_future *fetching =
        spawn_fetch((sley_http_request){.url = url_of("http", port.address, "/"),
                                        .headers = (const char *[]){"Expect:", NULL},
                                        .source = give_pattern,
                                        .arg = &flow});
    run_until(flow.given > 0);
    for (size_t before = 0; before != flow.given;) {
        before = flow.given;
        assert_in_range(before, 1, MIB(64));
        assert_int_equal(sley_await(sley_sleep(SLEY_MS(50))), 0);
    }
    assert_cancels(fetching, true, -EINPROGRESS);
    close(port.fd);
}

static void a_cancel_does_not_wait_for_the_resolver(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = "http://absent.test/"), -SLEY_ENONAME);
    assert_why("absent.test");
    size_t threads = thread_count();
    sem_init(&lookup_began, 0, 0);
    sem_init(&lookup_may_end, 0, 0);
    sley_future *fetching = spawn_fetch((sley_http_request){.url = "http://slow.test/"});
    run_until(sem_trywait(&lookup_began) == 0);
    assert_cancels(fetching, false, -ECANCELED);
    sem_post(&lookup_may_end);
    run_until(thread_count() <= threads);
}

static void cancelled_lookups_hold_up_neither_others_nor_the_loop(void **state)
{
    (void)state;
    size_t threads = thread_count();
    sem_init(&lookup_began, 0, 0);
    sem_init(&lookup_may_end, 0, 0);
    for (int i = 0; i < 24; i++) {
        char url[32];
        (void)snprintf(url, sizeof url, "http://slow.test:%d/", 1000 + i);
        sley_future *fetching = spawn_fetch((sley_http_request){.url = url});
        run_until(sem_trywait(&lookup_began) == 0);
        assert_cancels(fetching, false, -ECANCELED);
    }
    assert_int_equal(FETCH(.url = "http://absent.test/"), -SLEY_ENONAME);
    assert_int_equal(sley_loop_close(), 0);
    sem_post(&lookup_may_end);
    run_until(thread_count() <= threads);
}

static void a_cancel_before_the_request_goes_out_says_never_sent(void **state)
{
    (void)state;
    assert_cancels(spawn_fetch((sley_http_request){.url = script.url}), false, -ECANCELED);
    assert_int_equal(
        sley_await(sley_any_of(sley_all_of_n(NULL, 0), sley_http_get(script.url, &response))), 0);
    assert_false(response.sent);

    int filler;
    struct port full = silent_port(&filler);
    sley_op *connecting = sley_http_get(url_of("http", full.address, "/"), &response);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), connecting)), -ETIMEDOUT);
    assert_false(response.sent);
    close(filler);
    close(full.fd);

    struct port mute = listening_port(LOOPBACK4);
    sley_future *greeting =
        spawn_fetch((sley_http_request){.url = url_of("https", mute.address, "/")});
    run_until(raw_ready(mute.fd, POLLIN));
    int peer = raw_accept(mute.fd);
    run_until(raw_ready(peer, POLLIN));
    assert_cancels(greeting, false, -ECANCELED);
    close(peer);
    close(mute.fd);
    assert_int_equal(script.requests, 0);
}

static ssize_t take_for_ages(const void *data, size_t size, void *entered)
{
    (void)data, (void)size;
    *(bool *)entered = true;
    return sley_await(sley_sleep(AGES));
}

static void a_cancel_after_the_request_went_out_says_so(void **state)
{
    (void)state;
    sley_future *fetching = spawn_fetch((sley_http_request){.url = scripted("", STALL)});
    run_until(script.requests == 1);
    assert_cancels(fetching, true, -ECANCELED);

    fetching =
        spawn_fetch((sley_http_request){.url = script.url, .source = give_nothing, .body_size = 9});
    run_until(script.requests == 2);
    assert_cancels(fetching, true, -EINPROGRESS);

    fetching = spawn_fetch((sley_http_request){.url = scripted(OK "\r\npart", STALL)});
    run_until(response.status == 200);
    assert_cancels(fetching, true, -ECANCELED);

    bool entered = false;
    fetching =
        spawn_fetch((sley_http_request){.url = script.url, .sink = take_for_ages, .arg = &entered});
    run_until(entered);
    assert_cancels(fetching, true, -ECANCELED);
}

static void closing_the_loop_cancels_requests(void **state)
{
    (void)state;
    sley_future *fetching = spawn_fetch((sley_http_request){.url = scripted("", STALL)});
    run_until(script.requests == 1);
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(join_and_release(fetching), -ECANCELED);
}

static void sockets_are_not_inherited_and_their_lack_is_named(void **state)
{
    (void)state;
    int next = dup(STDERR_FILENO);
    close(next);
    assert_int_equal(FETCH(.url = script.url), 200);
    int sockets = 0;
    for (int fd = next; fd < next + 16; fd++) {
        sley_addr peer = {.length = sizeof peer.storage};
        if (getpeername(fd, (struct sockaddr *)&peer.storage, &peer.length) == 0 &&
            peer.storage.ss_family == AF_INET)
            sockets += check_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    }
    assert_int_equal(sockets, 2);

    struct port port = listening_port(LOOPBACK4);
    descriptors_use_up();
    ssize_t result = FETCH(.url = url_of("http", port.address, "/"));
    descriptors_restore();
    assert_int_equal(result, -EMFILE);
    close(port.fd);
}

static int count_connections_to(const char *address)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        char text[SLEY_ADDR_TEXT];
        sley_addr peer = {.length = sizeof peer.storage};
        if (getpeername(fd, (struct sockaddr *)&peer.storage, &peer.length) == 0)
            count += strcmp(sley_addr_format(&peer, text), address) == 0;
    }
    return count;
}

static void a_forked_child_loses_the_connections_and_nothing_else(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = script.url), 200);
    /* The program's own socket gets the number of one that was closed while it connected. */
    int filler;
    struct port full = silent_port(&filler);
    sley_op *connecting = sley_http_get(url_of("http", full.address, "/"), NULL);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), connecting)), -ETIMEDOUT);
    int own = raw_connect(script.server.address);
    assert_int_equal(count_connections_to(script.server.address), 2);

    pid_t child = fork();
    if (child == 0)
        _exit(count_connections_to(script.server.address) != 1 || fcntl(own, F_GETFD) < 0);
    int status;
    assert_int_equal(uninterrupted(waitpid(child, &status, 0)), child);
    assert_int_equal(status, 0);
    assert_int_equal(FETCH(.url = script.url), 200);
    close(own);
    close(filler);
    close(full.fd);
}

static void a_simulation_refuses_requests(void **state)
{
    (void)state;
    sley_loop_close();
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    assert_int_equal(
        sley_await(sley_http_fetch(&(sley_http_request){.url = "http://127.0.0.1:1/"}, NULL)),
        -ENOTSUP);
    assert_logged_once("cannot be simulated");
}

RUN_TESTS(script_test(bad_requests_are_refused_and_never_sent),
          script_test(a_request_keeps_its_own_strings), script_test(only_the_final_head_is_kept),
          scratch_test(names_ignore_case_in_a_turkish_locale),
          script_test(a_response_cut_off_anywhere_is_a_failure),
          script_test(a_sink_gets_what_came_before_the_cut),
          script_test(hostile_lengths_are_refused_at_once),
          script_test(endless_heads_and_bodies_are_bounded),
          script_test(a_lost_connection_repeats_a_get_but_never_a_post),
          script_test(failures_of_the_users_functions_fail_the_request),
          script_test(an_early_answer_cancels_the_source),
          script_test(a_source_is_not_asked_to_begin_again),
          script_test(a_server_that_does_not_read_holds_the_source_back),
          script_test(a_cancel_does_not_wait_for_the_resolver),
          cmocka_unit_test(cancelled_lookups_hold_up_neither_others_nor_the_loop),
          script_test(a_cancel_before_the_request_goes_out_says_never_sent),
          script_test(a_cancel_after_the_request_went_out_says_so),
          script_test(closing_the_loop_cancels_requests),
          script_test(sockets_are_not_inherited_and_their_lack_is_named),
          script_test(a_forked_child_loses_the_connections_and_nothing_else),
          cmocka_unit_test(a_simulation_refuses_requests))
