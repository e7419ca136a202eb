/* An address is refused with its cause, or comes back the same from its own text. */
#include "fuzz.h"

#include "io/net/addr.h"

static void check_round_trip(const sley_addr *addr)
{
    char text[SLEY_ADDR_TEXT], again[SLEY_ADDR_TEXT];
    sley_addr back;
    require(sley_addr_parse(&back, sley_addr_format(addr, text)) == 0);
    require(sley_addr_equal(addr, &back));
    require(strcmp(text, sley_addr_format(&back, again)) == 0);
}

static void check_refusal(void)
{
    require(lines_logged() == 1);
    const char *cause = strstr(last_line(), "\": ");
    require(cause && strlen(cause) > 10);
}

static void check_text(const char *text)
{
    sley_addr addr = {.length = 1}, other;
    int literal = sley_addr_parse(&addr, text);
    if (literal == 0) {
        check_round_trip(&addr);
    } else {
        require(literal == -EINVAL && addr.length == 1 && addr.storage.ss_family == 0);
        check_refusal();
    }
    sley__name name;
    int named = sley__addr_parse_or_name(&other, &name, text);
    require((named == 0) == (literal == 0));
    if (named == 0)
        require(sley_addr_equal(&addr, &other));
    else if (named == 1)
        require(strstr(text, name.service) &&
                (strstr(text, name.host) || !strcmp(name.host, "::")));
    else
        check_refusal();
}

/* As the kernel might give it. A Unix name may hold bytes that no text has. */
static void check_bytes(input in)
{
    static const sa_family_t families[] = {AF_INET, AF_INET6, AF_UNIX, AF_UNSPEC};
    sa_family_t family = families[take_byte(&in) % 4];
    sley_addr addr = {.length = take_byte(&in)};
    input bytes = take_bytes(&in, sizeof addr.storage);
    memcpy(&addr.storage, bytes.at, bytes.size);
    addr.storage.ss_family = family;
    char text[SLEY_ADDR_TEXT];
    require(strlen(sley_addr_format(&addr, text)) > 0 && sley_addr_equal(&addr, &addr));
    if (family == AF_INET || family == AF_INET6)
        check_round_trip(&addr);
}

void fuzz_address(input in)
{
    char *text = text_of(in);
    check_text(text);
    free(text);
    check_bytes(in);
}
