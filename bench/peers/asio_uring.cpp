// Asio with io_uring in place of epoll, for the cases that do I/O.
#define ASIO_HAS_IO_URING
#define ASIO_DISABLE_EPOLL
#include "asio_io.h"

int main(int argc, char **argv) { return bench_main(argc, argv, io_cases); }
