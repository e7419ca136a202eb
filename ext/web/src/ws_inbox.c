/* Allocates and frees the blocks that hold received WebSocket messages. */
#include "ws_inbox.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 256, LARGEST_SPARE = 128 * 1024 };

/* Follows the bytes that have arrived, and never the length that a header claims. The quarter is
 * for the labels of small messages. Doubling keeps the copying of a growing draft linear. */
static size_t capacity_for(const ws_inbox *inbox, size_t size, size_t expected)
{
    size_t more = expected == size ? size : expected + expected / 4;
    size_t capacity = sley__ws_inbox_span(inbox->draft_size +
                                          (more > inbox->draft_size ? more : inbox->draft_size));
    return capacity > SMALLEST_BLOCK ? capacity : SMALLEST_BLOCK;
}

bool sley__ws_inbox_grow(ws_inbox *inbox, size_t size, size_t expected)
{
    size_t capacity = capacity_for(inbox, size, expected);
    ws_block *last = inbox->last;
    bool may_move = last && last->whole == 0;
    ws_block *block = realloc(may_move ? last : NULL, sizeof *block + capacity);
    if (!block)
        return false;
    if (!may_move) {
        if (last && inbox->draft_size != 0)
            memcpy(block->bytes + sizeof(ws_label), last->bytes + last->whole + sizeof(ws_label),
                   inbox->draft_size);
        inbox->before_last = last;
    }
    block->next = NULL;
    block->capacity = capacity;
    block->taken = block->whole = 0;
    inbox->last = block;
    *(inbox->before_last ? &inbox->before_last->next : &inbox->first) = block;
    return true;
}

static void free_first(ws_inbox *inbox)
{
    ws_block *first = inbox->first;
    inbox->first = first->next;
    if (inbox->before_last == first)
        inbox->before_last = NULL;
    if (inbox->last == first)
        inbox->last = NULL;
    free(first);
}

/* Every whole message of the first block has been taken and returned. The draft moves to the
 * block's start, because no spent block may lie in front of a message that a receive waits for. */
void sley__ws_inbox_recycle(ws_inbox *inbox)
{
    ws_block *first = inbox->first;
    if (first->next || (inbox->draft_size == 0 && first->capacity > LARGEST_SPARE)) {
        free_first(inbox);
        return;
    }
    if (first->whole != 0 && inbox->draft_size != 0)
        memmove(first->bytes + sizeof(ws_label), first->bytes + first->whole + sizeof(ws_label),
                inbox->draft_size);
    first->taken = first->whole = 0;
}

void sley__ws_inbox_drop(ws_inbox *inbox)
{
    sley_ws_message message;
    for (sley__ws_inbox_return(inbox); inbox->waiting != 0; sley__ws_inbox_return(inbox))
        sley__ws_inbox_take(inbox, &message);
}

void sley__ws_inbox_clear(ws_inbox *inbox)
{
    while (inbox->first)
        free_first(inbox);
    *inbox = (ws_inbox){0};
}
