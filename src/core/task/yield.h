/* The op that ends in the next tick. An await knows it, and takes a shorter way. */
#ifndef SLEY_CORE_TASK_YIELD_H
#define SLEY_CORE_TASK_YIELD_H

#include "base/job.h"
#include "core/op/op.h"

typedef struct sley__yield {
    sley_op op;
    sley__job job;
} sley__yield;

extern __attribute__((visibility("hidden"))) const sley__op_class sley__yield_class;

#endif
