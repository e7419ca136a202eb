"""Run the rivals that are built outside this project. README.md gives their command lines."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cases import CPU, MILLION, WALL, Case
from clocks import children_cpu_ns
from report import Sample

WEB_SHAPES = {"uws": {"http-server", "ws-echo"}, "h2o": {"http-server", "http2-server", "ws-echo"}}
RIVALS = [*WEB_SHAPES, "libfiber", "photon", "photon-uring", "tmc"]
ECHO_SHAPES = {"tcp-echo", "line-echo", "udp-echo"}
STEP = 8000  # A rival rounds its number of operations up to a multiple of this.


@dataclass(frozen=True)
class Work:
    """One of a rival's cases."""

    name: str
    unit: str = WALL
    fixed: int = 0  # Its number of operations, unless that follows from the length of a run.
    parts: int = 1  # How many of our operations one of its own is.


WORK = {
    Case("yield", 2): Work("yield"),
    Case("join"): Work("spawn"),
    Case("futures", 1000): Work("spawn-park"),
    Case("skynet", MILLION): Work("skynet", fixed=MILLION),  # Its ms in all are the ns of a leaf.
    Case("race"): Work("race"),
    Case("channel", size=8): Work("channel"),
    # A rival's timer is a task with a stack, of which a million would take gigabytes.
    Case("timer-fire", MILLION): Work("timer-fire", CPU, fixed=4 * STEP),
    # That is 40,000 tasks, since photon-uring runs out of memory with all of them.
    Case("idle", 100_000): Work("idle-task", "bytes", fixed=50 * STEP),
    Case("shared-channel", size=8, threads=2): Work("channel-mt"),
    Case("ring", threads=2): Work("ping-pong", parts=2),
}

# Both use shared stacks, which its fastest context switch rules out, and so they hang or crash.
BROKEN = {("libfiber", "timer-fire"), ("libfiber", "idle-task")}

Run = Callable[..., str | None]  # Gives the output for these arguments; None if it lacks the case.


def server_arguments(rival: str, case: Case, port: int) -> list[str] | None:
    if case.threads > 1 or case.shape not in WEB_SHAPES.get(rival, ECHO_SHAPES):
        return None
    return [str(port)] if rival in WEB_SHAPES else [case.shape, str(port)]


@dataclass(frozen=True)
class Timing:
    operations: int
    figure: float
    cpu_ns: float  # Of the whole process, since a rival reports only wall time.

    @property
    def wall_ns(self) -> float:
        return self.figure * self.operations


def time_once(run: Run, work: Work, operations: int) -> Timing | None:
    before = children_cpu_ns()
    if (output := run(work.name, operations / MILLION)) is None:
        return None
    name, value, _ = output.split()[-3:]
    if name != work.name:
        raise RuntimeError(f"it answered {name} to {work.name}")
    return Timing(operations, float(value), children_cpu_ns() - before)


def time_rival(rival: str, case: Case, seconds: float, run: Run) -> Sample | None:
    """A rival has no warm-up, so the cost of its shortest run is taken off that of a long one."""
    work = WORK.get(replace(case, style=Case.style))
    if rival in WEB_SHAPES or not work or case.style in ("handler", "thread"):
        return None
    if (rival, work.name) in BROKEN:
        return None
    if not (short := time_once(run, work, work.fixed or STEP)):
        return None
    if work.fixed:
        return {work.unit: short.figure}
    long, wanted_ns = short, seconds * 1e9 + 2 * short.wall_ns
    while long.wall_ns < 0.8 * wanted_ns:
        longer = time_once(run, work, (int(wanted_ns / long.figure / STEP) + 1) * STEP)
        assert longer
        long = longer
    if long.cpu_ns <= short.cpu_ns:  # The short run was disturbed.
        short = Timing(0, 0, 0)
    operations = (long.operations - short.operations) * work.parts
    return {WALL: (long.wall_ns - short.wall_ns) / operations,
            CPU: (long.cpu_ns - short.cpu_ns) / operations}
