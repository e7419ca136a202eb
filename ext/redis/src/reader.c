/* Parses RESP2 and RESP3 into values, in bounded memory and linear time.
 *
 * A RESP3 value takes the form that Redis gives it in RESP2: a boolean is an integer, a double or a
 * big number is its text, a set is an array, and a map is an array of keys and values by turns. */
#include "reader.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 1 << 20, ALLOCATION_OVERHEAD = 32, LINE_END = 2 };

/* What a step gives, unless it fails. */
enum { UNFINISHED, FINISHED };

static int fail(redis_reader *reader, int error, const char *problem)
{
    reader->problem = problem;
    return error;
}

#define MALFORMED(reader, detail) fail(reader, -EPROTO, "a reply is malformed: " detail)

static int out_of_memory(redis_reader *reader)
{
    return fail(reader, -ENOBUFS, "there is no memory for a reply");
}

/* ---- Building values ---- */

static inline int allocate(redis_reader *reader, void **out, uint64_t count, size_t size)
{
    if (reader->used > reader->limit || count > (reader->limit - reader->used) / size)
        return fail(reader, -EMSGSIZE, "a reply is larger than max_reply allows");
    reader->used += count * size + ALLOCATION_OVERHEAD;
    return (*out = malloc(count * size)) ? 0 : out_of_memory(reader);
}

static inline sley_redis_value *add_value(redis_reader *reader, sley_redis_type type)
{
    sley_redis_value *value = &reader->reply;
    if (reader->depth > 0) {
        sley_redis_value *array = reader->frames[reader->depth - 1].array;
        value = (sley_redis_value *)&array->elements[array->count++];
    }
    *value = (sley_redis_value){.type = type};
    return value;
}

static int add_integer(redis_reader *reader, int64_t integer)
{
    add_value(reader, SLEY_REDIS_INTEGER)->integer = integer;
    return FINISHED;
}

static int add_nil(redis_reader *reader)
{
    add_value(reader, SLEY_REDIS_NIL);
    return FINISHED;
}

static int add_text(redis_reader *reader, sley_redis_type type, const char *text, size_t size)
{
    sley_redis_value *value = add_value(reader, type);
    value->size = size;
    if (size == strlen("OK") && memcmp(text, "OK", size) == 0) {
        value->text = sley__redis_ok;
        return FINISHED;
    }
    void *copy;
    int error = allocate(reader, &copy, size + 1, 1);
    if (error)
        return error;
    ((char *)copy)[size] = '\0';
    value->text = memcpy(copy, text, size);
    return FINISHED;
}

/* Takes what the input has of the bulk string that is under way. */
static inline int continue_string(redis_reader *reader)
{
    enum { FORMAT = sizeof "txt:" - 1 };
    sley_redis_value *value = reader->string;
    char *text = (char *)value->text, *end = text + value->size;
    size_t left = (size_t)(reader->end - reader->at);
    size_t taken = left < reader->missing ? left : reader->missing;
    memcpy(end + LINE_END - reader->missing, reader->at, taken);
    reader->at += taken;
    if ((reader->missing -= taken) > 0)
        return UNFINISHED;
    if (memcmp(end, "\r\n", LINE_END) != 0)
        return MALFORMED(reader, "a string is longer than its length says");
    *end = '\0';
    if (reader->is_verbatim) {
        if (value->size < FORMAT || text[FORMAT - 1] != ':')
            return MALFORMED(reader, "a verbatim string has no format");
        value->size -= FORMAT;
        memmove(text, text + FORMAT, value->size + 1);
    }
    return FINISHED;
}

static int begin_string(redis_reader *reader, char type, uint64_t size)
{
    void *text;
    int error = allocate(reader, &text, size + LINE_END, 1);
    if (error)
        return error;
    reader->string = add_value(reader, type == '!' ? SLEY_REDIS_ERROR : SLEY_REDIS_STRING);
    reader->string->text = text;
    reader->string->size = size;
    reader->missing = size + LINE_END;
    reader->is_verbatim = type == '=';
    return continue_string(reader);
}

static int begin_array(redis_reader *reader, char type, uint64_t length)
{
    if (reader->depth == REDIS_DEEPEST)
        return MALFORMED(reader, "its arrays are nested more than 64 deep");
    uint64_t count = type == '%' || type == '|' ? 2 * length : length;
    void *elements = NULL;
    int error = count > 0 ? allocate(reader, &elements, count, sizeof(sley_redis_value)) : 0;
    if (error)
        return error;
    sley_redis_value *array = add_value(reader, SLEY_REDIS_ARRAY);
    array->elements = elements;
    reader->is_push |= type == '>' && reader->depth == 0;
    reader->frames[reader->depth++] = (redis_frame){array, (uint32_t)count, type == '|'};
    return count > 0 ? UNFINISHED : FINISHED;
}

/* After a finished value: ends each array that it has filled, and tells whether the reply is whole.
 */
static bool end_full_arrays(redis_reader *reader)
{
    while (reader->depth > 0) {
        const redis_frame *frame = &reader->frames[reader->depth - 1];
        if (frame->array->count < frame->expected)
            return false;
        reader->depth--;
        if (frame->is_attribute) {
            sley__redis_value_clear(frame->array);
            if (reader->depth > 0)
                frame[-1].array->count--;
            return false;
        }
    }
    return true;
}

/* ---- Lines ---- */

/* Not strtoll, which skips spaces and needs a zero at the end. */
static inline bool parse_integer(const char *text, size_t size, int64_t *out)
{
    enum { MOST_DIGITS = 19 }; /* So many cannot overflow 64 bits without a sign. */
    bool negative = size > 0 && text[0] == '-';
    size_t i = negative || (size > 0 && text[0] == '+');
    if (i == size || size - i > MOST_DIGITS)
        return false;
    uint64_t magnitude = 0;
    for (; i < size; i++) {
        unsigned digit = (unsigned char)text[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        magnitude = magnitude * 10 + digit;
    }
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + negative;
}

/* `text` is what stands between the line's type and its end. */
static inline int parse_line(redis_reader *reader, char type, const char *text, size_t size)
{
    int64_t number;
    switch (type) {
    case '+':
        return add_text(reader, SLEY_REDIS_STATUS, text, size);
    case '-':
        return add_text(reader, SLEY_REDIS_ERROR, text, size);
    case ',':
    case '(':
        return add_text(reader, SLEY_REDIS_STRING, text, size);
    case ':':
        return parse_integer(text, size, &number) ? add_integer(reader, number)
                                                  : MALFORMED(reader, "a bad integer");
    case '#':
        return size == 1 && (*text == 't' || *text == 'f') ? add_integer(reader, *text == 't')
                                                           : MALFORMED(reader, "a bad boolean");
    case '_':
        return size == 0 ? add_nil(reader) : MALFORMED(reader, "a bad nil");
    default:
        if (!parse_integer(text, size, &number) || number < (type == '$' || type == '*' ? -1 : 0))
            return MALFORMED(reader, "a bad length");
        if (number < 0)
            return add_nil(reader);
        return type == '$' || type == '=' || type == '!'
                   ? begin_string(reader, type, (uint64_t)number)
                   : begin_array(reader, type, (uint64_t)number);
    }
}

static int hold(redis_reader *reader, const char *piece, size_t size)
{
    size_t needed = reader->line_size + size;
    if (needed > reader->line_capacity) {
        char *line = realloc(reader->line, 2 * needed);
        if (!line)
            return out_of_memory(reader);
        reader->line = line;
        reader->line_capacity = 2 * needed;
    }
    memcpy(reader->line + reader->line_size, piece, size);
    reader->line_size = needed;
    return 0;
}

static inline bool is_whole(const char *line, size_t size)
{
    return size > LINE_END && memcmp(line + size - LINE_END, "\r\n", LINE_END) == 0;
}

/* Takes the input up to its next line feed. A line that is whole there is parsed in place. */
static inline int continue_line(redis_reader *reader)
{
    static const bool is_type[UINT8_MAX + 1] = {
        ['+'] = true, ['-'] = true, [':'] = true, ['$'] = true, ['*'] = true,
        ['_'] = true, ['#'] = true, [','] = true, ['('] = true, ['!'] = true,
        ['='] = true, ['%'] = true, ['~'] = true, ['|'] = true, ['>'] = true};
    const char *line = reader->at, *feed = memchr(line, '\n', (size_t)(reader->end - line));
    reader->at = feed ? feed + 1 : reader->end;
    size_t size = (size_t)(reader->at - line);
    if (reader->line_size == 0 && !is_type[(uint8_t)*line])
        return MALFORMED(reader, "it has an unknown type, so this may be no Redis server");
    if (reader->line_size + size > 1 + LONGEST_LINE + LINE_END)
        return MALFORMED(reader, "a line is longer than 1 MiB");
    if (reader->line_size > 0 || !is_whole(line, size)) {
        int error = hold(reader, line, size);
        if (error || !is_whole(reader->line, reader->line_size))
            return error ? error : UNFINISHED;
        line = reader->line;
        size = reader->line_size;
        reader->line_size = 0;
    }
    return parse_line(reader, line[0], line + 1, size - 1 - LINE_END);
}

/* ---- The reader ---- */

int sley__redis_reader_next(redis_reader *reader)
{
    reader->is_push &= reader->depth > 0;
    while (reader->at != reader->end) {
        int result = reader->missing > 0 ? continue_string(reader) : continue_line(reader);
        if (result < 0)
            return result;
        if (result == FINISHED && end_full_arrays(reader)) {
            reader->used = 0;
            return 1;
        }
    }
    return 0;
}

void sley__redis_reader_reset(redis_reader *reader)
{
    sley__redis_value_clear(&reader->reply);
    free(reader->line);
    *reader = (redis_reader){.limit = reader->limit};
}
