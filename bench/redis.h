/* The work of the redis case, for every program. */
#ifndef BENCH_REDIS_H
#define BENCH_REDIS_H

#include "bench.h"

enum { REDIS_TASKS = 1000 };

/* One of the tasks. It sets its key and gets it back, by turns. */
typedef struct {
    char key[16], value[40];
    long left;
} redis_user;

static inline void redis_user_init(redis_user *user, int index, long n)
{
    snprintf(user->key, sizeof user->key, "key:%06d", index);
    snprintf(user->value, sizeof user->value, "%032d", index);
    user->left = n / REDIS_TASKS;
}

static inline int redis_user_sets(const redis_user *user) { return user->left % 2 == 0; }

/* Checks the reply to the user's command, and moves on to the next. */
static inline void redis_user_answered(redis_user *user, const char *text)
{
    CHECK(text && strcmp(text, redis_user_sets(user) ? "OK" : user->value) == 0);
    user->left--;
}

#endif
