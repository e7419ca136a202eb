/* The documented rules of flow, as an interpreter with no stacks, locks or wheel.
 *
 * Comments that begin with "Open:" mark where the rules leave the order open. There the model
 * takes sley's choice, so that whole histories can be compared. */
#include "model.h"

#include <errno.h>
#include <string.h>

/* A skipped op takes no effect, and is gone through only so that its handlers are called. */
enum mode { NORMAL, BORN_CANCELLED, SKIPPED };

enum { CANCEL_BODY = 1, CANCEL_MEMBERS = 2, BODY_ENDED = 4, ALL_ENDED = 8 };

typedef const struct node *node_ref;
typedef void action(node_ref node);

struct state {
    bool running, ended;
    enum mode mode; /* BORN_CANCELLED also once it is cancelled. */
    int holds;      /* Running children, and calls that are going through them. */
    int next;       /* The child to start, or the step to take. */
    ssize_t result;
    bool decided, advancing, timed_out;

    int alarm_time, alarm_order; /* The order is 0 while there is no alarm. */

    bool members_cancelled;
    int members;

    node_ref caller; /* The task on whose stack this task runs. */
    bool parked;

    unsigned news; /* For an ON, from its annex; for an annex, from home. */
    bool letter_under_way, arrived;
};

struct job {
    action *run;
    node_ref node;
};

struct queue {
    struct job jobs[MAX_EVENTS];
    int first, end;
};

static struct {
    struct history *history;
    int now, alarms_set, running, started_count;
    node_ref callee;
    int inside[EXECUTORS];  /* Turns of each that the running code is called from. */
    bool active[EXECUTORS]; /* A strand that is queued or runs callbacks. */
} world;

static struct state states[MAX_NODES];
static node_ref started[MAX_NODES]; /* Oldest first. */
static struct queue queues[EXECUTORS], deferred;

static struct state *of(node_ref node) { return &states[node->id]; }
static bool is_cancelled(node_ref node) { return of(node)->mode != NORMAL; }

static void note(enum happening what, node_ref node, ssize_t value)
{
    history_add(world.history, what, node, value);
}

static void start(node_ref node, enum mode mode, node_ref awaiter);
static void cancel(node_ref node);
static void child_ended(node_ref node, node_ref child, ssize_t result);
static void run_steps(node_ref node);

/* ---- Executors ---- */

static enum executor inner_of(enum executor ex) { return ex == NESTED_STRAND ? STRAND : LOOP; }
static bool is_empty(const struct queue *queue) { return queue->first == queue->end; }

static void push(struct queue *queue, action *run, node_ref node)
{
    queue->jobs[queue->end++] = (struct job){run, node};
}

static void run_strand(node_ref strand);

static void post(enum executor ex, action *run, node_ref node)
{
    static const struct node strands[] = {
        {.executor = LOOP}, {.executor = STRAND}, {.executor = NESTED_STRAND}, {.executor = OTHER}};
    if (run)
        push(&queues[ex], run, node);
    if (ex != LOOP && !world.active[ex] && !is_empty(&queues[ex])) {
        world.active[ex] = true;
        post(inner_of(ex), run_strand, &strands[ex]);
    }
}

static void call_in(enum executor ex, action *run, node_ref node)
{
    for (enum executor at = ex; at != LOOP; at = inner_of(at))
        world.inside[at]++;
    run(node);
    for (enum executor at = ex; at != LOOP; at = inner_of(at))
        world.inside[at]--;
}

static void take_turn(enum executor ex)
{
    struct job job = queues[ex].jobs[queues[ex].first++];
    call_in(ex, job.run, job.node);
    while (!is_empty(&deferred)) {
        job = deferred.jobs[deferred.first++];
        post(job.node->executor, job.run, job.node);
    }
}

/* Open: a strand runs all that it has in one turn of its inner executor. */
static void run_strand(node_ref strand)
{
    while (!is_empty(&queues[strand->executor]))
        take_turn(strand->executor);
    world.active[strand->executor] = false;
}

static void run_callback(node_ref node)
{
    note(BEGAN, node, 0);
    run_steps(node);
}

static bool running_in(enum executor ex) { return ex == LOOP || world.inside[ex] > 0; }

static void dispatch(node_ref node)
{
    enum executor ex = node->executor;
    if (running_in(ex)) {
        call_in(ex, run_callback, node);
    } else if (running_in(inner_of(ex)) && !world.active[ex]) {
        world.active[ex] = true;
        call_in(ex, run_callback, node);
        world.active[ex] = false;
        post(ex, NULL, NULL);
    } else {
        post(ex, run_callback, node);
    }
}

/* ---- Any op ---- */

static bool holds_kind(node_ref node, enum kind kind)
{
    bool found = node->kind == kind;
    for (int i = 0; !found && i < node->child_count; i++)
        found = is_op(node->children[i]) && holds_kind(node->children[i], kind);
    return found;
}

static bool resists(node_ref node)
{
    return node->kind == SHIELD || node->kind == SCOPE_WAIT ||
           (!is_group(node) && node->kind < TASK && resists(node->children[0]));
}

/* How a task or a sequence in `mode` starts its next op. */
static enum mode mode_of_next(enum mode mode, node_ref op)
{
    return mode == BORN_CANCELLED && !resists(op) ? SKIPPED : mode;
}

static void set_running(node_ref node)
{
    of(node)->running = true;
    started[world.started_count++] = node;
    world.running++;
}

static void set_ended(node_ref node, ssize_t result)
{
    struct state *self = of(node);
    world.running -= self->running;
    self->running = false;
    self->ended = true;
    self->alarm_order = 0;
    self->result = result;
    if (node->watched)
        note(ENDED, node, result);
}

static void end(node_ref node, ssize_t result)
{
    set_ended(node, result);
    child_ended(node->parent, node, result);
}

static void discard_children(node_ref node)
{
    for (int i = 0; i < node->child_count && is_op(node->children[i]); i++) {
        discard_children(node->children[i]);
        set_ended(node->children[i], -ECANCELED);
    }
}

static void end_unstarted(node_ref node)
{
    discard_children(node);
    end(node, -ECANCELED);
}

static void release(node_ref node)
{
    if (--of(node)->holds == 0)
        end(node, of(node)->result);
}

/* Calls `run` for each running op of the two kinds that `owner` is the scope or the target of. */
static void for_each(node_ref owner, enum kind a, enum kind b, action *run)
{
    for (int i = 0, count = world.started_count; i < count; i++) {
        node_ref node = started[i];
        if (of(node)->running && (node->kind == a || node->kind == b) &&
            (node->target ? node->target : node->scope) == owner)
            run(node);
    }
}

/* ---- Time ---- */

static void set_alarm(node_ref node, int time)
{
    of(node)->alarm_time = time;
    of(node)->alarm_order = ++world.alarms_set;
}

static void set_own_alarm(node_ref node)
{
    if (node->time != NEVER)
        set_alarm(node, node->kind == DEADLINE ? node->time : world.now + node->time);
}

static node_ref next_due(int last_order)
{
    node_ref first = NULL;
    for (int i = 0; i < world.started_count; i++) {
        const struct state *it = of(started[i]);
        if (it->alarm_order && it->alarm_order <= last_order && it->alarm_time <= world.now &&
            (!first || it->alarm_time < of(first)->alarm_time ||
             (it->alarm_time == of(first)->alarm_time && it->alarm_order < of(first)->alarm_order)))
            first = started[i];
    }
    return first;
}

static void ring(node_ref node)
{
    of(node)->alarm_order = 0;
    of(node)->timed_out = node->kind == TIMEOUT || node->kind == DEADLINE;
    if (node->kind == SLEEP)
        end(node, 0);
    else
        cancel(node->kind == SCOPE || node->kind == SCOPE_OK ? node : node->children[0]);
}

/* Open: a limit is set before a task's first turn, but after any other op has had to wait. */
static void start_limit(node_ref node, node_ref awaiter)
{
    bool before = holds_kind(node, TASK);
    if (before && !is_cancelled(node))
        set_own_alarm(node);
    start(node->children[0], of(node)->mode, awaiter);
    if (!before && !is_cancelled(node) && of(node)->running)
        set_own_alarm(node);
}

static void start_shield(node_ref node, node_ref awaiter)
{
    bool holds_back = of(node)->mode == BORN_CANCELLED && node->time > 0;
    if (holds_back)
        set_own_alarm(node);
    start(node->children[0], holds_back ? NORMAL : of(node)->mode, awaiter);
}

/* ---- Combinators ---- */

static void cancel_children(node_ref node)
{
    of(node)->holds++;
    for (int i = 0; i < node->child_count; i++)
        cancel(node->children[i]);
    release(node);
}

/* Gives up one hold. */
static void advance(node_ref node)
{
    struct state *self = of(node);
    self->advancing = true;
    while (self->next < node->child_count &&
           (node->kind != SEQUENCE || self->holds == 1 || self->decided)) {
        bool follows = node->kind == SEQUENCE && self->next > 0;
        node_ref child = node->children[self->next++];
        enum mode mode = follows ? mode_of_next(self->mode, child) : self->mode;
        self->holds++;
        start(child, self->decided ? SKIPPED : mode, NULL);
    }
    self->advancing = false;
    release(node);
}

static void advance_in_its_turn(node_ref node) { call_in(node->executor, advance, node); }

static void start_group(node_ref node)
{
    if (node->kind == ANY_OF || node->kind == ANY_OK)
        of(node)->result = node->child_count ? -ECANCELED : -EINVAL;
    of(node)->holds = 1;
    advance(node);
}

static void judge(node_ref node, node_ref child, ssize_t result)
{
    struct state *self = of(node);
    bool failed = result < 0;
    bool wins =
        node->kind == ANY_OF ? !failed || !is_cancelled(node) : node->kind == ANY_OK && !failed;
    if (wins) {
        for (self->result = 0; node->children[self->result] != child;)
            self->result++;
    } else if (node->kind == SEQUENCE || node->kind == ANY_OK ||
               (node->kind != ANY_OF && failed && self->result == 0)) {
        self->result = result;
    }
    self->decided = wins || (failed && (node->kind == ALL_OK || node->kind == SEQUENCE));
    if (self->decided)
        cancel_children(node);
}

/* Open: a sequence whose child had to wait goes on in a turn of its own. */
static void group_child_ended(node_ref node, node_ref child, ssize_t result)
{
    struct state *self = of(node);
    if (!self->decided)
        judge(node, child, result);
    if (node->kind == SEQUENCE && !self->advancing && self->next < node->child_count)
        post(LOOP, advance_in_its_turn, node);
    else
        release(node);
}

/* ---- Scopes and futures ---- */

static bool scope_is_cancelled(node_ref scope) { return scope && of(scope)->members_cancelled; }

static void cancel_inside(node_ref scope, unsigned what)
{
    of(scope)->holds++;
    of(scope)->members_cancelled |= what & CANCEL_MEMBERS;
    if (what & CANCEL_BODY)
        cancel(scope->children[0]);
    for (int i = 0; what & CANCEL_MEMBERS && i < world.started_count; i++)
        if (started[i]->scope == scope && (is_member(started[i]) || started[i]->kind == ENVOY))
            cancel(started[i]);
    release(scope);
}

static void fail_scope(node_ref scope, ssize_t failure)
{
    if (!of(scope)->decided)
        of(scope)->result = failure;
    of(scope)->decided = true;
    cancel(scope);
}

static void adopt(node_ref member)
{
    if (member->scope) {
        of(member->scope)->holds++;
        of(member->scope)->members++;
    }
    of(member)->mode = scope_is_cancelled(member->scope) ? BORN_CANCELLED : NORMAL;
    set_running(member);
}

static void end_wait(node_ref wait) { end(wait, wait->target ? of(wait->target)->result : 0); }

static void leave_scope(node_ref scope, ssize_t result)
{
    if (!scope)
        return;
    if (scope->kind == SCOPE_OK && result < 0 &&
        (result != -ECANCELED || scope_is_cancelled(scope)))
        fail_scope(scope, result);
    if (--of(scope)->members == 0)
        for_each(scope, SCOPE_WAIT, SCOPE_WAIT, end_wait);
    release(scope);
}

static void start_operand(node_ref step) { start(step->children[0], of(step)->mode, NULL); }

static void cancel_scope_after(node_ref scope, int time)
{
    if (time == 0)
        cancel(scope);
    else if (!of(scope)->alarm_order || world.now + time < of(scope)->alarm_time)
        set_alarm(scope, world.now + time);
}

/* ---- Crossing to another executor ---- */

static node_ref annex_of(node_ref on) { return on->children[0]->children[0]; }

static bool can_be_taken_back(node_ref on)
{
    return !holds_kind(on, TASK) && !holds_kind(on, THEN) && !resists(on);
}

/* Open: news takes one turn of the loop, and joins a letter that is already under way. */
static void tell(node_ref to, action *read, unsigned news)
{
    of(to)->news |= news;
    if (!of(to)->letter_under_way)
        post(LOOP, read, to);
    of(to)->letter_under_way = true;
}

static unsigned open_letter(node_ref node)
{
    unsigned news = of(node)->news;
    of(node)->news = 0;
    of(node)->letter_under_way = false;
    return news;
}

static void dismiss_envoy(node_ref on)
{
    set_ended(on->children[0], 0);
    leave_scope(on->scope, 0);
}

static void read_at_home(node_ref on)
{
    unsigned news = open_letter(on);
    if (of(on)->running)
        end(on, of(operand(on))->result);
    if (news & ALL_ENDED)
        dismiss_envoy(on);
}

static void annex_ended(node_ref annex)
{
    if (!of(annex)->letter_under_way)
        tell(annex->parent->parent, read_at_home, ALL_ENDED);
}

static void read_away(node_ref annex)
{
    unsigned news = open_letter(annex);
    if (of(annex)->ended)
        annex_ended(annex);
    else
        cancel_inside(annex, news);
}

static void tell_away(node_ref annex, unsigned news)
{
    if (!of(annex)->ended)
        tell(annex, read_away, news);
}

static void arrive(node_ref annex)
{
    struct state *self = of(annex);
    if (self->ended)
        return;
    unsigned news = open_letter(annex);
    self->arrived = true;
    self->holds = 1;
    self->members_cancelled |= news & CANCEL_MEMBERS;
    start(annex->children[0],
          self->mode == NORMAL && news & CANCEL_BODY ? BORN_CANCELLED : self->mode, NULL);
}

static void start_crossing(node_ref on)
{
    if (is_cancelled(on) && can_be_taken_back(on)) {
        end_unstarted(on);
        return;
    }
    node_ref annex = annex_of(on);
    *of(annex) = (struct state){.mode = of(on)->mode,
                                .members_cancelled = scope_is_cancelled(on->scope),
                                .letter_under_way = true};
    post(on->executor, arrive, annex);
    adopt(on->children[0]);
}

static void cancel_crossing(node_ref on)
{
    node_ref annex = annex_of(on);
    if (of(annex)->arrived || !can_be_taken_back(on)) {
        tell_away(annex, CANCEL_BODY);
        return;
    }
    discard_children(on->children[0]);
    end(on, -ECANCELED);
    dismiss_envoy(on);
}

/* ---- Tasks, handlers and their steps ---- */

static void continue_task(node_ref task)
{
    node_ref step = task->children[of(task)->next - 1];
    note(STEPPED, step, of(step)->result);
    if (step->kind == AWAIT)
        of(task)->result = of(step)->result;
    run_steps(task);
}

static void resume(node_ref task) { call_in(task->executor, continue_task, task); }

/* The task has begun its wait, or what it called has returned. */
static void continue_or_park(node_ref task)
{
    of(task)->parked = of(task->children[of(task)->next - 1])->running;
    if (!of(task)->parked)
        continue_task(task);
}

static void run_task(node_ref task)
{
    of(task)->result = task->value;
    note(BEGAN, task, 0);
    run_steps(task);
}

static void await(node_ref task, node_ref step)
{
    if (step->kind == STOP)
        cancel(step->target);
    set_running(step);
    if (step->kind == AWAIT)
        start(step->children[0], mode_of_next(of(task)->mode, step->children[0]), task);
    else if (of(step->target)->ended)
        end_wait(step);
    node_ref callee = world.callee;
    world.callee = NULL;
    if (callee)
        run_task(callee);
    else
        continue_or_park(task);
}

static node_ref yielding_task(node_ref yield)
{
    return yield->parent->kind == AWAIT && !yield->watched ? yield->parent->parent : NULL;
}

/* Open: a bare yield that is awaited takes one turn with its task, and any other yield its own. */
static void end_yield(node_ref node)
{
    node_ref task = yielding_task(node);
    if (task)
        of(task)->parked = false;
    end(node, is_cancelled(node) ? -ECANCELED : 0);
    if (task)
        resume(task);
}

static void run_handler(node_ref then)
{
    note(BEGAN, then, of(then)->result);
    of(then)->next = 1;
    run_steps(then);
    end(then, of(then)->result);
}

static void run_handler_in_its_turn(node_ref then) { call_in(then->executor, run_handler, then); }

static void take_step(node_ref step)
{
    switch (step->kind) {
    case START:
    case SPAWN:
        adopt(step);
        start_operand(step);
        break;
    case START_ON:
    case SPAWN_ON:
        set_running(step);
        post(step->executor, start_operand, step);
        break;
    case POST:
        post(step->executor, run_callback, step);
        break;
    case DISPATCH:
        dispatch(step);
        break;
    case DEFER:
        push(&deferred, run_callback, step);
        break;
    case CANCEL:
        cancel(step->target);
        break;
    case SCOPE_CANCEL:
        cancel_scope_after(step->scope, step->time);
        break;
    default:
        model_finish(step->target);
    }
}

static void run_steps(node_ref node)
{
    struct state *self = of(node);
    while (self->next < node->child_count) {
        node_ref step = node->children[self->next++];
        note(STEPPING, step,
             node->kind == TASK ? is_cancelled(node) : scope_is_cancelled(step->scope));
        if (step->kind == AWAIT || step->kind == STOP) {
            await(node, step);
            return;
        }
        take_step(step);
        note(STEPPED, step, 0);
    }
    if (node->kind == TASK)
        end(node, self->result);
    if (self->caller)
        continue_or_park(self->caller);
}

/* ---- Starting, cancelling and ending, by kind ---- */

static void start_childless(node_ref node)
{
    if (node->kind == SCOPE_WAIT) {
        if (of(node->scope)->members == 0)
            end_wait(node);
    } else if (is_cancelled(node)) {
        end_unstarted(node);
    } else if (node->kind == LEAF) {
        note(BEGAN, node, 0);
        if (node->habit == AT_ONCE)
            end(node, node->value);
    } else if (node->kind == SLEEP) {
        set_own_alarm(node);
    } else if (node->kind == YIELD) {
        post(LOOP, end_yield, node);
    } else if (of(node->target)->ended) {
        end_wait(node);
    }
}

/* `awaiter` is the task that awaits the op through one-child wrappers alone, if any. */
static void start(node_ref node, enum mode mode, node_ref awaiter)
{
    struct state *self = of(node);
    self->mode = mode;
    set_running(node);
    if (mode == SKIPPED && !holds_kind(node, THEN)) {
        end_unstarted(node);
    } else if (is_group(node)) {
        start_group(node);
    } else if (node->kind == TIMEOUT || node->kind == DEADLINE) {
        start_limit(node, awaiter);
    } else if (node->kind == SHIELD) {
        start_shield(node, awaiter);
    } else if (node->kind == ON) {
        start_crossing(node);
    } else if (node->kind < TASK) {
        self->holds = 1;
        self->members_cancelled = mode != NORMAL;
        start(node->children[0], mode, awaiter);
    } else if (node->kind > TASK) {
        start_childless(node);
    } else if (awaiter && !node->own_stack) {
        self->caller = awaiter;
        world.callee = node;
    } else {
        run_task(node);
    }
}

static void cancel_childless(node_ref node)
{
    if (node->kind == LEAF)
        note(CANCELLED, node, 0);
    if (node->kind == SLEEP || (node->kind == JOIN && !of(node->target)->ended) ||
        (node->kind == LEAF && node->habit == STOPS_WHEN_CANCELLED))
        end(node, -ECANCELED);
    else if (node->kind == LEAF && node->habit == ENDS_WHEN_CANCELLED)
        end(node, node->value);
}

static void cancel(node_ref node)
{
    struct state *self = of(node);
    if (!self->running || is_cancelled(node))
        return;
    self->mode = BORN_CANCELLED;
    if (node->kind == TIMEOUT || node->kind == DEADLINE)
        self->alarm_order = 0;
    if (is_group(node))
        cancel_children(node);
    else if (node->kind == SHIELD && node->time > 0)
        set_own_alarm(node);
    else if (node->kind == SCOPE || node->kind == SCOPE_OK)
        cancel_inside(node, CANCEL_BODY | CANCEL_MEMBERS);
    else if (node->kind == ON)
        cancel_crossing(node);
    else if (node->kind == ENVOY)
        tell_away(node->children[0], CANCEL_MEMBERS);
    else if (node->child_count == 0)
        cancel_childless(node);
    else if (node->kind != TASK)
        cancel(node->children[0]);
    else if (self->next > 0 && node->children[self->next - 1]->kind == AWAIT)
        cancel(node->children[self->next - 1]);
}

static void child_ended(node_ref node, node_ref child, ssize_t result)
{
    struct state *self = of(node);
    if (is_group(node)) {
        group_child_ended(node, child, result);
    } else if (node->kind == SCOPE || node->kind == SCOPE_OK) {
        if (node->kind == SCOPE_OK && result < 0)
            fail_scope(node, result);
        else if (!self->decided)
            self->result = result;
        release(node);
    } else if (node->kind == ANNEX) {
        if (self->members > 0)
            tell(node->parent->parent, read_at_home, BODY_ENDED);
        release(node);
    } else if (node->kind == ENVOY) {
        annex_ended(child);
    } else if (node->kind == THEN) {
        self->result = result;
        post(LOOP, run_handler_in_its_turn, node);
    } else if (node->kind == TASK) {
        if (self->parked)
            post(LOOP, resume, node);
        self->parked = false;
    } else if (node->kind > AWAIT) {
        set_ended(node, result);
        for_each(node, JOIN, STOP, end_wait);
        leave_scope(is_member(node) ? node->scope : NULL, result);
    } else {
        end(node, result == -ECANCELED && self->timed_out ? -ETIMEDOUT : result);
    }
}

/* ---- For the driver ---- */

void model_begin(const struct program *program, struct history *history)
{
    memset(&world, 0, sizeof world);
    memset(states, 0, (size_t)program->size * sizeof *states);
    for (struct queue *queue = queues; queue < queues + EXECUTORS; queue++)
        queue->first = queue->end = 0;
    deferred.first = deferred.end = 0;
    world.history = history;
    history->length = 0;
    take_step(program->nodes);
}

static bool only_yielded_tasks(const struct queue *queue)
{
    for (int i = queue->first; i < queue->end; i++)
        if (queue->jobs[i].run != end_yield || !yielding_task(queue->jobs[i].node))
            return false;
    return true;
}

static void take_turns(void)
{
    for (int last = queues[LOOP].end; queues[LOOP].first < last;)
        take_turn(LOOP);
}

/* The alarms that were due ring after the jobs that were ready. What they queue runs before what
 * those jobs queued, which waits for the next poll. */
void model_poll(void)
{
    static struct queue next;
    struct queue *queue = &queues[LOOP];
    int last_order = world.alarms_set;
    next.end = 0;
    if (!only_yielded_tasks(queue)) {
        take_turns();
        for (int i = queue->first; i < queue->end; i++)
            next.jobs[next.end++] = queue->jobs[i];
        queue->end = queue->first;
    }
    for (node_ref node; (node = next_due(last_order));)
        ring(node);
    take_turns();
    memmove(queue->jobs + queue->first + next.end, queue->jobs + queue->first,
            (size_t)(queue->end - queue->first) * sizeof next.jobs[0]);
    memcpy(queue->jobs + queue->first, next.jobs, (size_t)next.end * sizeof next.jobs[0]);
    queue->end += next.end;
}

void model_move_clock(void) { world.now += CLOCK_STEP; }

void model_finish(const struct node *leaf)
{
    if (of(leaf)->running)
        end(leaf, leaf->value);
}

void model_cancel(const struct node *spawn) { cancel(spawn); }
bool model_is_running(const struct node *node) { return of(node)->running; }
bool model_has_jobs(void) { return !is_empty(&queues[LOOP]); }
bool model_is_over(void) { return world.running == 0 && !model_has_jobs(); }
