/* WebSocket frames in arbitrary chunks give what a plain walk over all of them gives. */
#include "fuzz.h"

#include "../../ext/web/src/ws_decoder.h"

enum { MAX_MESSAGE = 700 };

/* Control frames overtake the messages that wait in the inbox, so each has a transcript. */
typedef struct outcome {
    transcript messages, controls;
} outcome;

static void note(transcript *t, int opcode, const void *payload, size_t size)
{
    fprintf(t->file, "%d %zu:", opcode, size);
    fwrite(payload, 1, size, t->file);
}

/* ---- The model ---- */

/* Judges by the code points that the bytes stand for, and not by a table of bytes as sley does.
 * With `may_go_on`, the last character may be cut short if some ending would make it valid. */
static bool is_text(const uint8_t *bytes, size_t size, bool may_go_on)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    for (size_t at = 0, length; at < size; at += length) {
        for (length = 0; (bytes[at] << length) & 0x80;)
            length++;
        if (length == 1 || length > 4 || (at + length > size && !may_go_on))
            return false;
        uint32_t low = bytes[at] & (0x7fU >> length), high = low;
        for (size_t i = at + 1; i < at + length; i++) {
            if (i < size && bytes[i] >> 6 != 2)
                return false;
            low = low << 6 | (i < size ? bytes[i] & 63 : 0);
            high = high << 6 | (i < size ? bytes[i] & 63 : 63);
        }
        if (high < least[length] || low > 0x10ffff || (low >= 0xd800 && high <= 0xdfff))
            return false;
        length += length == 0;
    }
    return true;
}

static int judge_close(const uint8_t *payload, size_t size)
{
    if (size == 0)
        return 0;
    int code = size == 1 ? 0 : payload[0] * 256 + payload[1];
    if (code < 1000 || (code > 1003 && code < 1007) || (code > 1014 && code < 3000) || code > 4999)
        return -EPROTO;
    return is_text(payload + 2, size - 2, false) ? 0 : -EILSEQ;
}

/* Gives the fault that ends the input, or 0. */
static int walk(input in, bool masked, outcome *out)
{
    uint8_t message[MAX_MESSAGE], control[125];
    size_t size = 0;
    for (unsigned kind = 0; in.size >= 2;) {
        unsigned first = take_byte(&in), second = take_byte(&in), opcode = first & 0x7f;
        uint64_t length = second & 0x7f;
        bool final = first >= 0x80, is_control = opcode >= 8;
        if ((second >= 0x80) != masked || (opcode > 2 && opcode < 8) || opcode > 10 ||
            (is_control ? !final || length > 125 : (opcode == 0) == (kind == 0)))
            return -EPROTO;
        size_t digits = length == 126 ? 2 : length == 127 ? 8 : 0;
        if (in.size < digits + (masked ? 4 : 0))
            break;
        for (size_t i = 0; i < digits; i++)
            length = (i == 0 ? 0 : length << 8) | take_byte(&in);
        if ((digits == 2 && length < 126) || (digits == 8 && (int64_t)length < 65536))
            return -EPROTO;
        if (!is_control && size + length > MAX_MESSAGE)
            return -EMSGSIZE;
        input mask = take_bytes(&in, masked ? 4 : 0), payload = take_bytes(&in, length);
        for (size_t i = 0; i < payload.size; i++)
            *(is_control ? &control[i] : &message[size++]) =
                (uint8_t)(payload.at[i] ^ (masked ? mask.at[i % 4] : 0));
        bool ends = final && payload.size == length;
        if (is_control) {
            int fault = ends && opcode == 8 ? judge_close(control, length) : 0;
            if (fault != 0 || !ends)
                return fault;
            note(&out->controls, (int)opcode, control, length);
            continue;
        }
        kind = opcode ? opcode : kind;
        if (kind == 1 && !is_text(message, size, !ends))
            return -EILSEQ;
        if (ends) {
            note(&out->messages, (int)kind, message, size);
            size = kind = 0;
        }
    }
    return 0;
}

/* ---- sley ---- */

/* A message is noted only as its loan ends, to show that later input has left it in place. */
static void take_next(ws_inbox *inbox, sley_ws_message *lent, outcome *out)
{
    if (inbox->lent) {
        require(lent->data[lent->size] == '\0');
        note(&out->messages, (int)lent->kind, lent->data, lent->size);
    }
    sley__ws_inbox_return(inbox);
    if (inbox->waiting != 0)
        sley__ws_inbox_take(inbox, lent);
    else if (sley__ws_inbox_has_spare(inbox) && lent->size % 2)
        sley__ws_inbox_clear(inbox);
}

static int decode(input in, bool masked, outcome *out)
{
    ws_decoder d = {.max_message = MAX_MESSAGE, .masked = masked};
    sley_ws_message lent = {.data = ""};
    input arrived = {in.at, 0};
    int event = 0;
    while (event > 0 || (event == 0 && in.size > 0)) {
        input chunk = event == 0 ? take_chunk(&in) : (input){0};
        arrived.size += chunk.size;
        ws_control control;
        size_t used;
        uint8_t *copy = copy_of(arrived, 0);
        event = sley__ws_decode(&d, copy, arrived.size, &used, &control);
        free(copy);
        require(used <= arrived.size);
        take_bytes(&arrived, used);
        require(event != 0 || arrived.size < WS_MAX_HEADER + WS_MAX_CONTROL);
        if (event > 0)
            note(&out->controls, event, control.bytes, control.size);
        for (size_t takes = chunk.size % 3; takes > 0; takes--)
            take_next(&d.inbox, &lent, out);
    }
    while (d.inbox.lent || d.inbox.waiting != 0)
        take_next(&d.inbox, &lent, out);
    sley__ws_inbox_clear(&d.inbox);
    return event;
}

void fuzz_websocket(input in)
{
    bool masked = take_byte(&in) % 2;
    outcome model, actual;
    transcript *all[] = {&model.messages, &model.controls, &actual.messages, &actual.controls};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        transcript_open(all[i]);
    require(walk(in, masked, &model) == decode(in, masked, &actual));
    transcripts_agree(&model.messages, &actual.messages);
    transcripts_agree(&model.controls, &actual.controls);
}
