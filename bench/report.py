"""Turn the samples of a run into a Markdown table that sets sley against its targets."""

import math
import statistics
from dataclasses import dataclass

from targets import (
    MATCH, MOST_BYTES, MOST_EPOLL_COST, MOST_NS, MOST_OVER_FLOOR, PEER_OR_FLOOR, TIMES_BEST_PEER,
    TIMES_EACH_PEER, TIMES_PEER, UNDER
)

PEERS = [
    "asio", "asio-uring", "curl", "fiber", "go", "hiredis", "libevent", "libuv", "nginx",
    "pthreads", "st", "tokio",
]
FLOORS = ["raw-calls", "raw-epoll", "raw-uring"]
SLEY, SLEY_EPOLL = "sley", "sley-epoll"
# A case's own target is about these.
COST_UNITS = {"ns", "us", "ms", "bytes", "KiB", "CPU us/req", "CPU ms/GB", "p99 us", "p99.9 us"}
TARGET_UNITS = COST_UNITS | {"CPU ns"}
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
    if unit in TARGET_UNITS:
        return {name: abs(value) for name, value in medians.items() if value}
    return {}


def times_better(costs: Costs, name: str, rival: str) -> str:
    return f"{costs[rival] / costs[name]:.2f}x" if name in costs and rival in costs else "-"


def best_of(costs: Costs, names: list[str]) -> str:
    return min((name for name in costs if name in names), key=costs.__getitem__, default="-")


def target_cells(case: str, costs: Costs, best: str, unit: str = "ns") -> list[str]:
    """The target, and whether sley meets it."""
    target, most = f"{MATCH}x", costs.get(best, 0) / MATCH
    if unit not in COST_UNITS:
        pass
    elif case in UNDER:
        limit, unit = UNDER[case]
        target, most = f"{limit} {unit}", math.nextafter(limit, 0)
    elif case in MOST_BYTES:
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
    if SLEY not in costs or not most:
        return [target, "-"]
    return [target, "yes" if costs[SLEY] <= most else "NO"]


def verdict(case: str, unit: str, costs: Costs, extras: list[str]) -> list[str]:
    best = best_of(costs, PEERS)
    epoll = times_better(costs, SLEY_EPOLL, SLEY)
    target = ["-", "-"]
    if unit in TARGET_UNITS:
        target = target_cells(case, costs, best, unit)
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


@dataclass(frozen=True)
class Row:
    """A line of the summary: sley beside only the best peer and the best floor."""

    case: str
    unit: str
    costs: Costs
    best: str
    target: str
    holds: str

    @property
    def ratio(self) -> float | None:
        known = self.best in self.costs and SLEY in self.costs
        return self.costs[self.best] / self.costs[SLEY] if known else None

    @property
    def label(self) -> str:
        """Tells apart the rows of one case."""
        second = self.unit in ("CPU ns", "p99 us", "p99.9 us")
        return f"{self.case} {self.unit.split()[0]}" if second else self.case

    def cells(self) -> list[str]:
        ours, epoll, peer, floor = (
            number(self.costs[name]) if name in self.costs else "-"
            for name in (SLEY, SLEY_EPOLL, self.best, best_of(self.costs, FLOORS))
        )
        rival = f"{self.best} {peer}" if self.best in self.costs else "-"
        ratio = times_better(self.costs, SLEY, self.best)
        return [self.case, self.unit, ours, epoll, rival, floor, ratio, self.target, self.holds]


def rows_of(results: Results) -> list[Row]:
    rows = []
    for case, samples in results.items():
        for unit in dict.fromkeys(unit for runs in samples.values() for unit in runs[0]):
            if unit in TARGET_UNITS:
                costs = costs_of(medians_of(samples, unit), unit)
                best = best_of(costs, PEERS)
                rows.append(Row(case, unit, costs, best, *target_cells(case, costs, best, unit)))
    return rows


def summary_of(rows: list[Row]) -> str:
    header = ["case", "unit", "sley", "epoll", "best peer", "floor", "ratio", "target", "holds"]
    return markdown(header, [row.cells() for row in rows])


def summary(results: Results) -> str:
    return summary_of(rows_of(results))
