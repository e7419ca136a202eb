"""The cases of the sweep, by family. bench/README.md defines the shapes."""

import resource
from collections.abc import Sequence
from itertools import product

from cases import CPU, MILLION, SERVER_CPU, WALL, Case, Groups, K, Load, M, Row
from targets import MATCH

STYLES = ["task", "handler", "coroutine", "thread"]
MESSAGES = [1, 64, K, 16 * K, 64 * K, 256 * K, M, 16 * M]
SOME_MESSAGES = [64, 16 * K, 256 * K, 16 * M]
ITEMS = [1, 8, 64, 512, 4 * K]
THREADS = [1, 2, 4, 8]
# Each has two descriptors in the process.
MOST_CONNECTIONS = min(50_000, (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 200) // 2)


def vary(shapes: str, count: Sequence[int] = (1,), size: Sequence[int] = (64,),
         threads: Sequence[int] = (1,), style: Sequence[str] = ("task",)) -> list[Case]:
    return [Case(*values) for values in product(shapes.split(), count, size, threads, style)]


def tens(first: int, last: int) -> list[int]:
    return [first, *tens(first * 10, last)] if first <= last else []


COLD = vary("tasks", [MILLION])  # A round takes seconds, so the first is timed, with no warm-up.
FAMILIES = {
    "tasks": [
        *vary("post yield tasks", tens(1, 10_000)),
        *vary("cancel", tens(10, 10_000)),
        *vary("yield own-op join with", style=STYLES),
        *vary("scope-block", [1, 100, 10_000]),
        *vary("yield futures", [1000, 100_000], style=["coroutine"]),
    ],
    "combinators": [
        *vary("all-of any-of", [2, *tens(10, 10_000)]),
        *vary("sequence", [2, 1000, 10_000]),
        *vary("deep-all deep-scope deep-timeout", [1, 25, 250]),
        *vary("all-of any-of", [2], style=STYLES),
        *vary("deep-timeout", style=STYLES),
    ],
    "timers": [
        *vary("timers rearm", tens(1, 100_000)),
        *vary("wall-timers", [1, 100, 100_000]),
        *vary("sleep", tens(1, 10_000)),
        *vary("wall-sleep", [100, 10_000]),
        *vary("sleep wall-sleep", style=STYLES),
        *vary("sleep", [10_000], style=["handler"]),
    ],
    "waiters": [
        *vary("mutex semaphore", [1, 10, 1000, 10_000]),
        *vary("key event cond monitor", [2, 1000, 10_000]),
        *vary("mutex", style=STYLES),
        *vary("event cond", [2], style=STYLES),
    ],
    "sharing": [
        *vary("context"),
        *vary("lease-await read-lock-await write-lock", style=STYLES),
        *vary("write-lock", [10, 1000]),
        *vary("broadcast-await", [10], [8], style=STYLES),
        *vary("broadcast-await", [1, 1000, 10_000], [8]),
    ],
    "crowds": vary("yield tasks all-of sleep mutex cond", [100_000]),
    "million-tasks": COLD,
    "million": [
        *vary("post all-of timers rearm", [MILLION]),
        *vary("event", [MILLION], style=["handler"]),
    ],
    "channels": [
        *vary("channel", size=ITEMS),
        *vary("channel", tens(10, 10_000), [8]),
        *vary("channel-await", size=[8, 4 * K], style=STYLES),
        *vary("channel-timeout", size=[8], style=STYLES),
        *vary("shared-channel", size=[8], threads=THREADS),
        *vary("shared-channel", size=[1, 512, 4 * K], threads=[2]),
    ],
    "threads": [
        *vary("shared-mutex shared-semaphore lease read-lock", threads=THREADS),
        *vary("ring pool strand", [64], threads=THREADS),
        *vary("ring", threads=[2, 8]),
        *vary("pool strand", [1000, 10_000], threads=[2]),
    ],
    "calls": [
        *vary("on blocking active", threads=[2], style=STYLES),
        *vary("on blocking active", [100, 1000, 10_000], threads=[2]),
        *vary("on", [100], threads=[4, 8]),
    ],
    "scaling": [
        *vary("post yield tasks timers", [100], threads=[1, 2]),
        *vary("join channel", threads=[1, 2]),
        *vary("tcp-echo", [64], threads=[1, 2]),
    ],
    "tcp": [
        *vary("tcp", size=MESSAGES),
        *vary("tcp", size=[64, M], style=STYLES),
        *vary("tcp-timeout writev", size=[64, M]),
        *vary("flood", size=[1, 64, K, 16 * K, 64 * K, 16 * M]),
    ],
    "connections": [
        *vary("tcp", [*tens(10, min(10_000, MOST_CONNECTIONS)), MOST_CONNECTIONS]),
        *vary("tcp-timeout", [100, 1000]),
        *vary("tcp", [100], [16 * K, 256 * K]),
        *vary("tcp", [1000], style=["handler"]),
        *vary("tcp-watched", [1, 1000]),
        *vary("ops-echo", [1, 64, 1000]),
        *vary("connect", style=STYLES),
    ],
    "local": [
        *vary("unix pipe", size=[1, *SOME_MESSAGES]),
        *vary("unix pipe", style=STYLES),
        *vary("pass-fd"),
    ],
    "framing": [
        *vary("until copy", size=[1, *SOME_MESSAGES]),
        *vary("frames", size=SOME_MESSAGES),
        *vary("frames", tens(100, 10_000)),
        *vary("frames", style=STYLES),
    ],
    "layers": [*vary("layer", size=[1, *SOME_MESSAGES]), *vary("layer", style=STYLES)],
    "tls": [
        *vary("tls", size=[1, K, *SOME_MESSAGES]),
        *vary("tls", [10, 100]),
        *vary("tls handshake", style=STYLES),
    ],
    "udp": [
        *vary("udp", size=[1, K, 8 * K, 65_507]),
        *vary("udp", [100, 1000]),
        *vary("udp multicast unix-datagram", style=STYLES),
        *vary("multicast unix-datagram", size=[K, 60 * K]),
        *vary("udp-calls", [1, 10, 100]),
    ],
    "files": [
        *vary("file-read file-write file-stream", size=[1, 4 * K, 64 * K, M, 16 * M]),
        *vary("file-read file-write", size=[4 * K], style=STYLES),
        *vary("open stat", style=STYLES),
        *vary("changes file-temp set-mode real-path"),
        *vary("file-copy", size=[4 * K, 16 * M]),
        *vary("list", [10, 1000, 10_000]),
    ],
    "system": [
        *vary("fd-wait signal process resolve", style=STYLES),
        *vary("fd-wait watch", [1, 100, 1000]),
        *vary("process", [10]),
    ],
    "web": [
        *vary("web-post web-file", size=SOME_MESSAGES),
        *vary("websocket", size=[1, 16 * K, 256 * K, M]),
        *vary("websocket", style=STYLES),
    ],
    "clients": [
        *vary("http redis dns pg", style=STYLES),
        *vary("http redis pg", size=[16 * K, M, 16 * M]),
        *vary("http dns", [10, 100]),
        *vary("pg", [10]),
        *vary("redis", tens(100, 10_000)),
    ],
}


def row_of(case: Case) -> Row:
    if case.shape.endswith("-echo"):
        return Row(case.name, case, {SERVER_CPU: MATCH}, Load(), length=5)
    # Wall time counts only where several threads work, and can spin or sleep in turn.
    units = [CPU, WALL] if case.threads > 1 else [CPU]
    return Row(case.name, case, dict.fromkeys(units, MATCH), length=0 if case in COLD else 1)


SWEEP: Groups = {name: list(map(row_of, dict.fromkeys(cases))) for name, cases in FAMILIES.items()}
