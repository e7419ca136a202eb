/* Connects to an address as the user wrote it, racing a name's addresses by RFC 8305. */
#include "base/options.h"
#include "core/loop/loop.h"
#include "core/op/op_info.h"
#include "io/net/addr.h"
#include "io/net/connect.h"
#include "io/net/resolve.h"

#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

/* The head start that each attempt has on the next. */
#define ATTEMPT_DELAY SLEY_MS(250)

/* The op's children are the look-up, if there is one, and then the attempts to connect. They run
 * none of the user's code, so the end of one may start the next. The first success cancels the
 * other attempts and ends the race in one step. So no second connection can take effect, here or in
 * an any_of above. */
typedef struct race {
    sley__branch branch;
    sley_op *lookup; /* Until it starts. */
    sley_stream **out;
    sley_addr *peers;
    size_t count, tried;
    ssize_t result;
    bool decided;
    bool is_resource;
    sley__loop_resource resource;
    sley__alarm alarm;
    sley__origin origin;
} race;

enum { ATTEMPT, LOOKUP };

/* As a peer, ":PORT" is this machine in either family, since the machine may lack ::1 and the
 * listener may take IPv4 only. Changes such a peer to its IPv4 form, and tells whether to try that.
 */
static bool fall_back_to_ipv4(const sley__origin *origin, sley_addr *peer)
{
    if (!sley__addr_is_every_interface(peer))
        return false;
    sley__addr_narrow_to_ipv4(peer);
    return sley__origin_suits(origin, peer);
}

/* Keeps the addresses that the origin suits, and orders them so that the two families alternate. */
static void order_peers(race *self, size_t found)
{
    sley_addr *peers = self->peers;
    for (size_t i = 0; i < found; i++)
        if (sley__origin_suits(&self->origin, &peers[i]) ||
            fall_back_to_ipv4(&self->origin, &peers[i]))
            peers[self->count++] = peers[i];
    for (size_t at = 1, other = 1; at < self->count; at++) {
        for (other = other > at ? other : at; other < self->count; other++)
            if (peers[other].storage.ss_family != peers[at - 1].storage.ss_family)
                break;
        if (other == self->count)
            return;
        sley_addr next = peers[other];
        memmove(&peers[at + 1], &peers[at], (other - at) * sizeof next);
        peers[at] = next;
    }
}

static ssize_t refuse_origin(void)
{
    sley_log("sley_connect: the peer has no address in the family of the local address");
    return -EAFNOSUPPORT;
}

/* An error that says only that this machine lacks a family, and nothing about the peer. */
static bool blames_this_machine(ssize_t error)
{
    return error == -ENETUNREACH || error == -EADDRNOTAVAIL || error == -EAFNOSUPPORT;
}

/* The callers of this function and the next two hold a count in `live`, so that no child that ends
 * meanwhile ends the race under them. */
static void decide(race *self, sley_loop *loop, ssize_t result)
{
    self->decided = true;
    self->result = result;
    sley__branch_sweep(&self->branch, loop);
}

static void note_result(race *self, sley_loop *loop, uint32_t index, ssize_t result)
{
    if (self->decided)
        return;
    if (index == LOOKUP && result > 0) {
        order_peers(self, (size_t)result);
        self->result = self->count ? -ENETUNREACH : refuse_origin();
    } else if (result == 0) {
        decide(self, loop, 0);
    } else if (index == LOOKUP || blames_this_machine(self->result)) {
        self->result = result;
    }
}

/* Gives whether the child is pending. */
static bool start_child(race *self, sley_loop *loop, sley_op *child, uint32_t index)
{
    ssize_t result = -ENOMEM;
    if (child) {
        child->index = index;
        result = sley__branch_start(&self->branch, loop, child, 0);
    }
    if (result == SLEY__PENDING)
        self->branch.live++;
    else
        note_result(self, loop, index, result);
    return result == SLEY__PENDING;
}

static void on_delay_over(sley__alarm *alarm, sley_loop *loop);

/* Starts the next attempt that does not fail at once, and gives up a count in `live`. Gives the
 * op's result, or SLEY__PENDING. */
static ssize_t advance(race *self, sley_loop *loop)
{
    sley__alarm_clear(&self->alarm, loop);
    while (!self->decided && self->tried < self->count) {
        sley_addr *peer = &self->peers[self->tried];
        sley_op *attempt = sley__connect(self->out, peer, &self->origin);
        if (!fall_back_to_ipv4(&self->origin, peer))
            self->tried++;
        if (!start_child(self, loop, attempt, ATTEMPT))
            continue;
        if (self->tried < self->count)
            sley__alarm_set_after(&self->alarm, loop, ATTEMPT_DELAY, on_delay_over);
        break;
    }
    if (--self->branch.live)
        return SLEY__PENDING;
    if (self->is_resource)
        sley__loop_remove_resource(loop, &self->resource);
    return self->result;
}

static void advance_or_end(race *self, sley_loop *loop)
{
    ssize_t result = advance(self, loop);
    if (result != SLEY__PENDING)
        sley__op_end(&self->branch.op, loop, result);
}

static void on_delay_over(sley__alarm *alarm, sley_loop *loop)
{
    race *self = sley__container_of(alarm, race, alarm);
    self->branch.live++;
    advance_or_end(self, loop);
}

/* A race is still pending here only at exit, when it must start no further attempt. */
static void evict(sley__loop_resource *resource, sley_loop *loop, bool exiting)
{
    (void)exiting;
    race *self = sley__container_of(resource, race, resource);
    self->is_resource = false;
    sley__alarm_clear(&self->alarm, loop);
}

static ssize_t race_start(sley_op *op, sley_loop *loop)
{
    race *self = (race *)op;
    sley_op *lookup = self->lookup;
    self->lookup = NULL;
    self->branch.live = 1;
    self->is_resource = true;
    sley__loop_add_resource(loop, &self->resource);
    if (self->peers)
        note_result(self, loop, LOOKUP, 1);
    else
        (void)start_child(self, loop, lookup, LOOKUP);
    return advance(self, loop);
}

static void race_cancel(sley_op *op, sley_loop *loop)
{
    race *self = (race *)op;
    self->branch.live++;
    if (!self->decided)
        decide(self, loop, -ECANCELED);
    advance_or_end(self, loop);
}

static ssize_t race_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    note_result((race *)op, loop, index, result);
    return advance((race *)op, loop);
}

static void race_destroy(sley_op *op)
{
    sley_discard(((race *)op)->lookup);
    free(((race *)op)->peers);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    out->children = &((const race *)op)->branch.children;
}

/* For the addresses of `name`, or if that is NULL, for the two families of `peer`. */
static sley_op *race_new(sley_stream **out, const sley__name *name, const sley_addr *peer,
                         const sley__origin *origin)
{
    static const sley__op_class cls = {.name = "connect",
                                       .start = race_start,
                                       .cancel = race_cancel,
                                       .destroy = race_destroy,
                                       .child_ended = race_child_ended,
                                       .describe = describe};
    race *self = sley__op_new(&cls, sizeof *self);
    if (!self)
        return NULL;
    *self = (race){
        .branch.op = self->branch.op, .out = out, .resource.evict = evict, .origin = *origin};
    if (name)
        self->lookup = sley__resolve_all(name, &self->peers);
    else if ((self->peers = malloc(sizeof *peer)))
        *self->peers = *peer;
    return &self->branch.op;
}

sley_op *sley_connect(sley_stream **out, const char *address, const sley_socket_options *options)
{
    if (!out) {
        sley_log("sley_connect needs somewhere to store the stream");
        return sley__op_ready(-EINVAL);
    }
    *out = NULL;
    if (!sley__options_known(options))
        return sley__op_ready(-EINVAL);
    sley__origin origin = {.options = options ? *options : (sley_socket_options){0}};
    if (options && options->local_address &&
        sley_addr_parse(&origin.addr, options->local_address) < 0)
        return sley__op_ready(-EINVAL);
    sley_addr peer;
    sley__name name;
    int status = sley__addr_parse_or_name(&peer, &name, address);
    if (status != 0)
        return status < 0 ? sley__op_ready(status) : race_new(out, &name, NULL, &origin);
    if (sley__addr_is_every_interface(&peer))
        return race_new(out, NULL, &peer, &origin);
    if (!sley__origin_suits(&origin, &peer))
        return sley__op_ready(refuse_origin());
    return sley__connect(out, &peer, &origin);
}
