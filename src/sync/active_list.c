/* An activation list: orders calls by priority and arrival, and sets aside those held by guards. */
#include "sync/active_list.h"

/* Joins two heaps, either of which may be empty. A root's `sibling` and `before` mean nothing. */
static sley__activation *meld(sley__activation *a, sley__activation *b)
{
    if (!a || !b)
        return a ? a : b;
    sley__activation *top = sley__activation_precedes(a, b) ? a : b, *under = top == a ? b : a;
    under->before = top;
    under->sibling = top->child;
    if (top->child)
        top->child->before = under;
    top->child = under;
    return top;
}

/* In pairs from the left, and then those from the right. */
static sley__activation *meld_siblings(sley__activation *first)
{
    sley__activation *pairs = NULL, *all = NULL;
    while (first) {
        sley__activation *second = first->sibling, *rest = second ? second->sibling : NULL;
        sley__activation *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    for (sley__activation *rest; pairs; pairs = rest) {
        rest = pairs->sibling;
        all = meld(all, pairs);
    }
    return all;
}

static void unrank(sley__activation_list *list, sley__activation *call)
{
    if (call == list->ranked) {
        list->ranked = NULL;
    } else {
        if (call->before->child == call)
            call->before->child = call->sibling;
        else
            call->before->sibling = call->sibling;
        if (call->sibling)
            call->sibling->before = call->before;
    }
    list->ranked = meld(list->ranked, meld_siblings(call->child));
}

static sley__list *list_for(sley__activation_list *list, sley__activation_place place)
{
    if (place == SLEY__ACTIVATION_PLAIN)
        return &list->plain;
    return place == SLEY__ACTIVATION_HELD ? &list->held : &list->overflow;
}

void sley__activation_add(sley__activation_list *list, sley__activation *call)
{
    if (sley__activation_plain(call)) {
        call->place = SLEY__ACTIVATION_PLAIN;
        sley__list_push(&list->plain, &call->link);
    } else {
        call->place = SLEY__ACTIVATION_RANKED;
        call->child = NULL;
        list->ranked = meld(list->ranked, call);
    }
}

void sley__activation_set_aside(sley__activation_list *list, sley__activation *call,
                                sley__activation_place place)
{
    call->place = place;
    sley__list_push(list_for(list, place), &call->link);
}

void sley__activation_take(sley__activation_list *list, sley__activation *call)
{
    if (call->place == SLEY__ACTIVATION_RANKED)
        unrank(list, call);
    else
        sley__list_remove(list_for(list, call->place), &call->link);
    call->place = SLEY__ACTIVATION_TAKEN;
}

void sley__activation_retry(sley__activation_list *list)
{
    for (sley__link *link; (link = sley__list_pop(&list->held));)
        sley__activation_add(list, sley__activation_at(link));
}
