/* Puts the steps of file calls into the words of io_uring. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_URING_FILE_H
#define SLEY_PLATFORM_LINUX_BACKEND_URING_FILE_H

#include "platform/io/file.h"

struct io_uring_sqe;

bool sley__uring_can_make(const sley__file_call *call);
void sley__uring_prepare_file_step(struct io_uring_sqe *sqe, const sley__file_call *call);

#endif
