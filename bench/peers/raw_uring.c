/* Floor for io_uring: registered sockets, multishot receives, replies sent from the
 * receive buffer, one system call for each turn. Echoing bytes also answers line-echo. */
#include "peer.h"
#include "ring.h"

enum { ACCEPT, RECEIVE, SEND };

/* The index is a registered socket for RECEIVE and a slot for SEND. */
static uint64_t tag(int kind, unsigned index) { return (uint64_t)index << 2 | kind; }

static void reply(int file, unsigned slot, const void *data, size_t size, const struct sockaddr *to)
{
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_send(sqe, file, data, size, MSG_WAITALL | MSG_NOSIGNAL);
    if (to)
        io_uring_prep_send_set_addr(sqe, to, sizeof(struct sockaddr_in));
    sqe->flags = IOSQE_FIXED_FILE;
    sqe->user_data = tag(SEND, slot);
}

static inline void run(void (*on_receive)(const struct io_uring_cqe *cqe, int file))
{
    for (unsigned sends = 0;;) {
        unsigned head, seen = 0;
        struct io_uring_cqe *cqe;
        /* Sends complete at once: wait for something beyond them. */
        io_uring_submit_and_wait(&ring, sends + 1);
        sends = 0;
        io_uring_for_each_cqe (&ring, head, cqe) {
            unsigned kind = cqe->user_data & 3, index = cqe->user_data >> 2;
            if (kind == SEND) {
                release_slot(index);
            } else if (kind == RECEIVE) {
                on_receive(cqe, index);
                sends += cqe->res > 0;
            } else {
                CHECK(cqe->res >= 0 && cqe->flags & IORING_CQE_F_MORE);
                receive(cqe->res, tag(RECEIVE, cqe->res));
            }
            seen++;
        }
        io_uring_cq_advance(&ring, seen);
    }
}

/* A finished socket stays registered: one run never opens more than the table holds. */
static void on_bytes(const struct io_uring_cqe *cqe, int file)
{
    unsigned slot = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    if (cqe->res > 0)
        reply(file, slot, slots[slot], cqe->res, NULL);
    if (!(cqe->flags & IORING_CQE_F_MORE) && (cqe->res > 0 || cqe->res == -ENOBUFS))
        receive(file, tag(RECEIVE, file));
}

static void tcp_echo(int port)
{
    ring_init();
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_multishot_accept_direct(sqe, server_socket(SOCK_STREAM, port), NULL, NULL, 0);
    sqe->user_data = tag(ACCEPT, 0);
    run(on_bytes);
}

static struct msghdr layout = {.msg_namelen = sizeof(struct sockaddr_in)};

static void receive_datagrams(void)
{
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_recvmsg_multishot(sqe, 0, &layout, 0);
    sqe->flags = IOSQE_FIXED_FILE | IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->user_data = tag(RECEIVE, 0);
}

static void on_datagram(const struct io_uring_cqe *cqe, int file)
{
    unsigned slot = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    if (cqe->res > 0) {
        struct io_uring_recvmsg_out *m = io_uring_recvmsg_validate(slots[slot], cqe->res, &layout);
        reply(file, slot, io_uring_recvmsg_payload(m, &layout),
              io_uring_recvmsg_payload_length(m, cqe->res, &layout), io_uring_recvmsg_name(m));
    }
    if (!(cqe->flags & IORING_CQE_F_MORE))
        receive_datagrams();
}

static void udp_echo(int port)
{
    ring_init();
    int fd = server_socket(SOCK_DGRAM, port);
    CHECK(io_uring_register_files_update(&ring, 0, &fd, 1) == 1);
    receive_datagrams();
    run(on_datagram);
}

void run_given_case(void)
{
    static const peer_shape shapes[] = {
        {"tcp-echo", .serve = tcp_echo},
        {"line-echo", .serve = tcp_echo},
        {"udp-echo", .serve = udp_echo},
        {0},
    };
    run_from(shapes);
}
