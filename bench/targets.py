"""What sley must reach in each case, on its default back end."""

# How many times better than the best peer of the same run. Servers compare CPU for each request.
TIMES_BEST_PEER = {
    "post": 2,
    "yield": 4,
    "spawn": 2,
    "spawn-park": 2,
    "skynet": 5,
    "race": 1,  # The best peer, State Threads, counts from a stale clock.
    "race-any": 3,
    "timer-rearm": 2,
    "timer-fire": 2,
    "timer-late": 0.9,  # The kernel's wake-up is the floor, and sley does not spin for it.
    "tcp-echo-1": 0.95,  # Targets near 1: the best peer is already at the kernel's floor.
    "tcp-echo-64": 1,
    "tcp-echo-1000": 1.05,
    "bulk-echo": 0.95,
    "line-echo": 1.25,
    "tls-echo-64": 1,
    "tls-line-echo": 2,
    "udp-echo": 0.95,
    "udp-burst": 2.5,
    "post-remote": 2,
    "ping-pong": 10,
    "strand": 5,
    "channel": 1.3,  # The best peer's channel, Asio's, is not thread-safe.
    "channel-mt": 2,
    "mutex": 1,
    "active-object": 2,
    "blocking": 2,
    "blocking-64": 2,
    "redis": 2,
    "http-fetch-1": 0.91,  # At most 10% over the libcurl that it is built on.
    "http-fetch-64": 0.91,
    "lone-request": 1,
    **{f"tail-{load}{kind}": 1 for load in (50, 90) for kind in ("", "-flood", "-busy")},
}

# Any other row must match the best peer. This is 1, less the noise of a ratio.
MATCH = 0.95

# The same, where each peer has a target of its own.
TIMES_EACH_PEER = {"http-server": {"go": 2, "nginx": 1}}

# Work that is mostly the kernel's: either TIMES_PEER better than the best peer, or at most
# MOST_OVER_FLOOR times the cost of the best floor.
PEER_OR_FLOOR = {
    "aggregator",
    "aggregator-mixed",
    "aggregator-timeouts",
    "aggregator-mixed-timeouts",
    "file-read-4k",
    "file-read-1m",
    "process-spawn",
    "framed-calls",
    "accept",
    "proxy",
}
TIMES_PEER = 2
MOST_OVER_FLOOR = 1.1

MOST_NS = {
    "sim-aggregator": 1_000_000,  # 1,000 seeds a second. No peer has a simulation.
}

# These must stay under the figure, in the unit given.
UNDER = {"first-await": (50, "us"), "first-socket": (500, "us"), "library-size": (200, "KiB")}

MOST_BYTES = {
    "idle-task": 4864,  # One page of stack and its records.
    "idle-handler": 320,
    "idle-conn-task": 5632,
    "idle-conn-handler": 1024,
}

# The most that the epoll back end may cost, as a multiple of the default one.
MOST_EPOLL_COST = 1.1
