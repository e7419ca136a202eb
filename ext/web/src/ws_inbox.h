/* Holds received WebSocket messages until they are taken.
 *
 * Messages lie one behind the other in blocks, so a packet of small ones costs one allocation at
 * most. The message that is still arriving, the draft, lies at the end of the last block. A message
 * that was taken is on loan, and does not move until the loan is returned. */
#ifndef SLEY_WEB_WS_INBOX_H
#define SLEY_WEB_WS_INBOX_H

#include <sley/websocket.h>

#include <string.h>

/* A message is a label, its bytes, a zero byte, and padding up to the next label. */
typedef uint64_t ws_label; /* Twice the size, plus 1 for binary. */

typedef struct ws_block {
    struct ws_block *next;
    size_t capacity;
    size_t taken, whole; /* Where the taken messages end, and the whole ones. */
    uint8_t bytes[];
} ws_block;

/* Empty when zeroed. */
typedef struct ws_inbox {
    ws_block *first, *last;
    ws_block *before_last; /* NULL if there is only one block. */
    size_t draft_size;
    size_t waiting; /* The room taken up by whole messages that have not been taken. */
    bool lent;
} ws_inbox;

static inline size_t sley__ws_inbox_span(size_t size)
{
    return (size / sizeof(ws_label) + 2) * sizeof(ws_label);
}

bool sley__ws_inbox_grow(ws_inbox *inbox, size_t size, size_t expected);

/* Adds `size` bytes to the draft, for the caller to fill. `expected` is how much input is at hand,
 * these bytes included. Gives NULL if there is no memory. */
static inline uint8_t *sley__ws_inbox_extend(ws_inbox *inbox, size_t size, size_t expected)
{
    const ws_block *last = inbox->last;
    size_t offset = inbox->draft_size;
    if ((!last || last->capacity - last->whole < sley__ws_inbox_span(offset + size)) &&
        !sley__ws_inbox_grow(inbox, size, expected))
        return NULL;
    inbox->draft_size += size;
    return inbox->last->bytes + inbox->last->whole + sizeof(ws_label) + offset;
}

/* Makes the draft a whole message. It has been extended, if only by nothing. */
static inline void sley__ws_inbox_commit(ws_inbox *inbox, sley_ws_kind kind)
{
    ws_block *last = inbox->last;
    size_t size = inbox->draft_size;
    ws_label label = (ws_label)size * 2 + (kind == SLEY_WS_BINARY);
    uint8_t *place = last->bytes + last->whole;
    last->whole += sley__ws_inbox_span(size);
    inbox->draft_size = 0;
    inbox->waiting += sley__ws_inbox_span(size);
    memcpy(place, &label, sizeof label);
    place[sizeof label + size] = '\0';
}

void sley__ws_inbox_recycle(ws_inbox *inbox);

/* Ends the loan of the message that was taken last. */
static inline void sley__ws_inbox_return(ws_inbox *inbox)
{
    inbox->lent = false;
    if (inbox->first && inbox->first->taken == inbox->first->whole)
        sley__ws_inbox_recycle(inbox);
}

/* Lends the oldest whole message. There is one, and the loan before has been returned. */
static inline void sley__ws_inbox_take(ws_inbox *inbox, sley_ws_message *out)
{
    ws_block *first = inbox->first;
    const uint8_t *place = first->bytes + first->taken;
    ws_label label;
    memcpy(&label, place, sizeof label);
    size_t size = (size_t)(label / 2);
    first->taken += sley__ws_inbox_span(size);
    inbox->waiting -= sley__ws_inbox_span(size);
    inbox->lent = true;
    *out = (sley_ws_message){label % 2 ? SLEY_WS_BINARY : SLEY_WS_TEXT,
                             (const char *)place + sizeof label, size};
}

/* Whether the inbox holds only an empty block, which it keeps for the next packet. */
static inline bool sley__ws_inbox_has_spare(const ws_inbox *inbox)
{
    return inbox->first && inbox->first->whole == 0 && inbox->draft_size == 0;
}

/* Drops the whole messages, and keeps the draft. */
void sley__ws_inbox_drop(ws_inbox *inbox);

/* Frees everything, and leaves the inbox empty. */
void sley__ws_inbox_clear(ws_inbox *inbox);

#endif
