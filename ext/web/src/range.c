/* Reads the Range header of a request. */
#include "range.h"

#include "../../text.h"

/* Takes the digits at `*text`, if there are any. A number that is too large saturates. */
static bool take_number(uint64_t *number, const char **text)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text)
        *number = *number >= UINT64_MAX / 10 ? UINT64_MAX : *number * 10 + (uint64_t)(**text - '0');
    return *text != start;
}

int sley__web_range_parse(sley__web_range *out, const char *header, uint64_t total)
{
    *out = (sley__web_range){0, total};
    if (!header || !sley__text_starts_nocase(header, "bytes="))
        return 200;
    const char *text = header + strlen("bytes=");
    uint64_t first, last;
    bool has_first = take_number(&first, &text);
    if (*text++ != '-')
        return 200;
    bool has_last = take_number(&last, &text);
    if (*text != '\0' || (!has_first && !has_last) || (has_last && last < first))
        return 200;

    if (!has_first) {
        /* The last so many bytes. Content-Range cannot describe those of an empty file. */
        if (total == 0 && last > 0)
            return 200;
        first = last < total ? total - last : 0;
    }
    if (first >= total)
        return 416;
    uint64_t end = has_first && has_last && last < total ? last + 1 : total;
    *out = (sley__web_range){first, end - first};
    return 206;
}
