"""The rows that docs/performance.md shows: named cases, in the usual form, with their targets."""

from dataclasses import replace
from functools import partial

from cases import CPU, MILLION, SERVER_CPU, WALL, Case, Groups, K, Load, M, Row
from targets import (MATCH, NO_TARGET, PEER_OR_FLOOR, Target, at_least, times, times_but_tmc,
                     times_each, under)

CAPACITY_ROW = "tcp-echo-64"  # Its best peer is the rival of the tails, and sets their rate.
# Shares of --runs: for sizes, which do not vary, and for rows whose runs are long.
ONCE, FEW = 0.01, 0.6

usual = partial(Case, style="usual")


def timed(name: str, case: Case, target: Target = MATCH, length: float = 1) -> Row:
    """Two threads must also use no more CPU time than the best peer's."""
    targets = {WALL: target} | ({CPU: MATCH} if case.threads > 1 else {})
    return Row(name, case, targets, length=length)


def served(name: str, shape: str, connections: int, target: Target, load: Load = Load(),
           **settings: int) -> Row:
    return Row(name, usual(shape, connections), {SERVER_CPU: target}, load, settings)


def aggregator(name: str, **settings: int) -> Row:
    return served(name, "aggregator", 64, PEER_OR_FLOOR, Load("aggregator", "udp", 4), **settings)


def overload(name: str, **settings: int) -> Row:
    """The timeout is the example's default. Each program is compared with its own best."""
    return Row(name, usual("aggregator", 64), {"% of best": at_least(80), "% timeouts": under(1)},
               Load("overload", "udp", 2), settings | {"TIMEOUT_MS": 100}, 4, FEW, raced=False)


def tail(name: str, shape: str, percent: int, **settings: int) -> Row:
    return Row(name, usual(shape, 64), dict.fromkeys(["p99 us", "p99.9 us"], times(1)),
               Load("tail", share=percent / 100), settings, length=2.5, only_by_name=True)


def idle_connections(name: str, shape: str, most_bytes: int) -> Row:
    return Row(name, usual(shape, 5000), {"bytes": under(most_bytes)}, Load("idle"), runs=ONCE,
               without=("libfiber", "raw-uring"))  # They have 4,096 and 1,024 sockets in all.


def spinners(row: Row) -> tuple[str, ...]:
    """Those whose threads would spin for each other on one core, and never sleep."""
    return ("fiber", "photon", "photon-uring") if row.case.shape == "ring" else ("fiber",)


TWO_THREADS = [
    timed("post-remote", usual("post-remote", MILLION, threads=2), times(4), length=0),
    timed("ping-pong", usual("ring", threads=2), times(1)),
    timed("strand", usual("strand", 64, threads=2), times(35)),
    timed("pool-post", usual("pool", threads=2)),
    timed("pool-defer", usual("pool-defer", threads=2)),
    timed("channel-mt", usual("shared-channel", size=8, threads=2), times(6)),
    timed("channel-mt-await", usual("shared-channel-await", size=8, threads=2)),
    timed("mutex", usual("shared-mutex", threads=2), times(1)),
    timed("read-lock-mt", usual("read-lock", threads=2), times(2)),
    timed("broadcast", usual("broadcast", 1000, 8, threads=2), times(2)),
    timed("active-object", usual("active", 64, threads=2), times(4)),
    timed("blocking", usual("blocking", threads=2), times(2)),
    timed("blocking-64", usual("blocking", 64, threads=2), times(2)),
]

coroutine = partial(Case, style="coroutine")
COROUTINES = [replace(row, only=("asio", "tmc")) for row in (
    timed("coro-yield", coroutine("yield", 2), times_each(asio=2, tmc=2)),
    timed("coro-spawn", coroutine("join"), times_each(asio=2, tmc=1)),
    timed("coro-spawn-park", coroutine("futures", 1000), times_each(asio=2, tmc=1)),
    timed("coro-skynet", coroutine("skynet", MILLION), times_each(asio=2, tmc=1), length=0),
    Row("coro-idle", coroutine("idle", 100_000), {"bytes": times_each(asio=2, tmc=2)}, runs=ONCE),
    Row("coro-line-echo", coroutine("line-echo", 64), {SERVER_CPU: times_each(asio=2)},
        Load(depth=16)),
)]

HEADLINE: Groups = {
    "One thread": [
        timed("post", usual("post"), times(2.5)),
        timed("yield", usual("yield", 2), times(1.5)),
        timed("spawn", usual("join"), times_but_tmc(2)),
        timed("spawn-park", usual("futures", 1000), times_but_tmc(2)),
        timed("skynet", usual("skynet", MILLION), times_but_tmc(4), length=0),
        # State Threads is no rival here: it counts its timeout from a stale clock.
        timed("race", usual("race"),
              times(2, "asio", "fiber", "go", "libfiber", "photon", "tokio")),
        timed("race-any", usual("race-any"), times(3)),
        timed("channel", usual("channel", size=8), times(1.5)),
        timed("channel-await", usual("channel-await", size=8)),
        timed("context", usual("context"), under(5)),
        timed("lease", usual("lease"), times(2)),
        timed("read-lock", usual("read-lock"), times(2)),
        Row("timer-rearm", usual("rearm", MILLION), {WALL: times(3)}, runs=FEW),
        Row("timer-fire", usual("timer-fire", MILLION), {CPU: times(2.5)}, length=0, runs=FEW),
        # The kernel's wake-up is the floor, and sley does not spin for it.
        Row("timer-late", usual("timer-late", 400), {"us late": times(0.9)}),
        Row("idle-task", usual("idle", 100_000), {"bytes": under(4864)}, runs=ONCE),
        Row("idle-handler", Case("idle", 100_000, style="handler"), {"bytes": under(320)},
            runs=ONCE),
        timed("sim-aggregator", Case("sim-aggregator", 300), under(333_333), length=0),
    ],
    "Two threads": TWO_THREADS,
    "Two threads on one core": [
        replace(row, name=f"{row.name}@1", targets={WALL: MATCH}, one_core=True,
                without=spinners(row))
        for row in TWO_THREADS
    ],
    "Network, files and clients": [
        Row("file-read-4k", usual("file-read", size=4 * K), {CPU: PEER_OR_FLOOR}),
        Row("file-read-1m", usual("file-read", size=M), {CPU: PEER_OR_FLOOR}),
        timed("process-spawn", usual("process"), PEER_OR_FLOOR),
        Row("redis", usual("redis", 1000, 32), {CPU: times(2)}),
        # At most 10% over the libcurl that sley's client is built on.
        Row("http-fetch-1", usual("http", size=13), {CPU: times(0.91, "curl")}),
        Row("http-fetch-64", usual("http", 64, 13), {CPU: times(0.91, "curl")}),
        # Targets near 1: the best peer is already at the kernel's floor.
        served("tcp-echo-1", "tcp-echo", 1, times(0.97)),
        served(CAPACITY_ROW, "tcp-echo", 64, times(1)),
        served("tcp-echo-1000", "tcp-echo", 1000, times(1.05)),
        served("line-echo", "line-echo", 64, times(1.5), Load(depth=16)),
        served("bulk-echo", "tcp-echo", 64, times(0.97), Load(depth=16)),
        served("tls-echo-64", "tls-echo", 64, times(1), Load(protocol="tls")),
        served("tls-line-echo", "tls-line-echo", 64, times(2), Load(protocol="tls", depth=16)),
        served("udp-echo", "udp-echo", 64, times(0.97), Load(protocol="udp")),
        served("udp-burst", "udp-echo", 8, times(4.5), Load(protocol="udp", depth=16)),
        aggregator("aggregator"),
        aggregator("aggregator-timeouts", IGNORED=10, TIMEOUT_MS=50),
        aggregator("aggregator-mixed", MIXED=1),
        aggregator("aggregator-mixed-timeouts", MIXED=1, IGNORED=10, TIMEOUT_MS=50),
        served("framed-calls", "framed-calls", 1, PEER_OR_FLOOR, Load("calls", depth=1000)),
        replace(served("accept", "tcp-echo", 64, PEER_OR_FLOOR, Load("accept")),
                without=("raw-uring",)),
        Row("proxy", usual("proxy", 4), {"CPU ms/GB": PEER_OR_FLOOR}, Load("proxy")),
        idle_connections("idle-conn-task", "task-echo", 5632),
        idle_connections("idle-conn-handler", "handler-echo", 1024),
    ],
    "The web server": [
        served("http", "http-server", 64, times(1), Load("web", "http")),
        served("http-x16", "http-server", 64, times(1.25), Load("web", "http", 16)),
        served("browser-x16", "http-server", 64, times(1.25), Load("web", "browser", 16)),
        # h2load has no warm-up that the server's clock could leave out, so its runs are longer.
        replace(served("http2-x16", "http2-server", 64, times(1), Load("h2load", depth=16)),
                length=5, runs=FEW),
        served("ws-64-x16", "ws-echo", 64, times(1), Load("web", "ws", 16), SIZE=64),
        served("ws-16384", "ws-echo", 64, times(1), Load("web", "ws"), SIZE=16 * K),
    ],
    "Under load": [
        Row("loaded-echo", usual("loaded-echo", 1000), {"req/s": times(1)}, Load(), length=3),
        overload("overload-2x", TIMES=2),
        overload("overload-10x", TIMES=10),
        overload("overload-2x-repeats", TIMES=2, REPLIES=3),
        overload("overload-10x-repeats", TIMES=10, REPLIES=3),
    ],
    "Latency": [
        *(tail(f"tail-{percent}", "tcp-echo", percent) for percent in (50, 90)),
        *(tail(f"tail-{percent}-flood", "tcp-echo", percent, FLOOD=1) for percent in (50, 90)),
        *(tail(f"tail-{percent}-busy", "busy-echo", percent) for percent in (50, 90)),
        Row("lone-request", usual("tcp-echo"), {"p50 us": times(1)}, Load("tail"), {"RATE": 2000}),
    ],
    "Start-up and size": [
        Row("first-await", Case("first-await"), {WALL: under(50_000)}, length=0, runs=5),
        Row("first-socket", Case("first-socket"), {WALL: under(500_000)}, length=0, runs=5),
        Row("library-size", Case("library-size"), {"KiB": NO_TARGET}, runs=ONCE, raced=False),
    ],
    "C++ coroutines": COROUTINES,
}
