"""Turn the samples of a run into a Markdown table that sets sley against its targets."""

import statistics

from targets import (
    MOST_BYTES, MOST_EPOLL_COST, MOST_NS, MOST_OVER_FLOOR, PEER_OR_FLOOR, TIMES_BEST_PEER,
    TIMES_EACH_PEER, TIMES_PEER
)

PEERS = [
    "asio", "curl", "fiber", "go", "hiredis", "libevent", "libuv", "nginx", "pthreads", "st",
    "tokio",
]
FLOORS = ["raw-calls", "raw-epoll", "raw-uring"]
SLEY, SLEY_EPOLL = "sley", "sley-epoll"
COST_UNITS = {"ns", "us", "ms", "bytes", "CPU us/req", "CPU ms/GB"}  # Targets are about these.
RATE_UNITS = {"req/s", "GB/s"}

Sample = dict[str, float]  # unit -> value
Results = dict[str, dict[str, list[Sample]]]  # case -> program -> runs
Costs = dict[str, float]  # program -> a number of which less is better


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def medians_of(samples: dict[str, list[Sample]], unit: str) -> dict[str, float]:
    return {name: statistics.median(run[unit] for run in runs) for name, runs in samples.items()}


def costs_of(medians: dict[str, float], unit: str) -> Costs:
    if unit in RATE_UNITS:
        return {name: 1 / value for name, value in medians.items() if value}
    if unit in COST_UNITS:
        return {name: abs(value) for name, value in medians.items() if value}
    return {}


def times_better(costs: Costs, name: str, rival: str) -> str:
    return f"{costs[rival] / costs[name]:.2f}x" if name in costs and rival in costs else "-"


def best_of(costs: Costs, names: list[str]) -> str:
    return min((name for name in costs if name in names), key=costs.__getitem__, default="-")


def target_cells(case: str, costs: Costs, best: str) -> list[str]:
    """The target, and whether sley meets it."""
    if case in MOST_BYTES:
        target, most = f"{MOST_BYTES[case]} bytes", float(MOST_BYTES[case])
    elif case in MOST_NS:
        target, most = f"{MOST_NS[case]} ns", float(MOST_NS[case])
    elif case in TIMES_BEST_PEER:
        target, most = f"{TIMES_BEST_PEER[case]}x", costs.get(best, 0) / TIMES_BEST_PEER[case]
    elif goals := TIMES_EACH_PEER.get(case):
        target = ", ".join(f"{times}x {peer}" for peer, times in goals.items())
        most = min(costs.get(peer, 0) / times for peer, times in goals.items())
    elif case in PEER_OR_FLOOR:
        floor = costs.get(best_of(costs, FLOORS), 0)
        target = f"{TIMES_PEER}x or floor+{MOST_OVER_FLOOR - 1:.0%}"
        most = max(costs.get(best, 0) / TIMES_PEER, floor * MOST_OVER_FLOOR)
    else:
        return ["-", "-"]
    if SLEY not in costs or not most:
        return [target, "-"]
    return [target, "yes" if costs[SLEY] <= most else "NO"]


def verdict(case: str, unit: str, costs: Costs, extras: list[str]) -> list[str]:
    best = best_of(costs, PEERS)
    epoll = times_better(costs, SLEY_EPOLL, SLEY)
    target = ["-", "-"]
    if unit in COST_UNITS:
        target = target_cells(case, costs, best)
        if SLEY in costs and costs.get(SLEY_EPOLL, 0) > costs[SLEY] * MOST_EPOLL_COST:
            epoll += " slow"
    return [best, *(times_better(costs, name, best) for name in [*extras, SLEY]), *target, epoll]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def table(results: Results, programs: list[str], extras: list[str]) -> str:
    names = [name for name in programs if any(name in samples for samples in results.values())]
    ratios = [f"{name} vs best" for name in [*extras, SLEY]]
    header = ["case", "unit", *names, "best peer", *ratios, "target", "holds", "epoll vs sley"]
    rows = []
    for case, samples in results.items():
        for unit in dict.fromkeys(unit for runs in samples.values() for unit in runs[0]):
            medians = medians_of(samples, unit)
            cells = [number(medians[name]) if name in medians else "-" for name in names]
            rows.append([case, unit, *cells, *verdict(case, unit, costs_of(medians, unit), extras)])
    return markdown(header, rows)


def summary(results: Results) -> str:
    """One line for each case, with only the best peer and floor: the form that the docs keep."""
    header = ["case", "unit", "sley", "epoll", "best peer", "floor", "ratio", "target", "holds"]
    rows = []
    for case, samples in results.items():
        for unit in samples[SLEY][0] if SLEY in samples else ():
            if unit not in COST_UNITS and unit != "CPU ns":
                continue
            costs = costs_of(medians_of(samples, unit), "ns")
            best, floor = best_of(costs, PEERS), best_of(costs, FLOORS)
            ours, epoll, peer, raw = (
                number(costs[name]) if name in costs else "-"
                for name in (SLEY, SLEY_EPOLL, best, floor)
            )
            target = target_cells(case, costs, best) if unit in COST_UNITS else ["-", "-"]
            rival = f"{best} {peer}" if best in costs else "-"
            ratio = times_better(costs, SLEY, best)
            rows.append([case, unit, ours, epoll, rival, raw, ratio, *target])
    return markdown(header, rows)
