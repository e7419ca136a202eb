"""Turn the samples of a sweep into Markdown tables."""

from collections.abc import Iterator
from dataclasses import replace

from report import Costs, Sample, best_of, markdown, medians_of, number
from wide.cases import BACKENDS, Case
from wide.table import FAMILIES

PEERS, FLOOR = ["asio", "go", "libuv"], "raw"
CPU, WALL = "CPU ns", "wall ns"
MOST_GROWTH = 1.25
LEAST_SPEED_UP = 1.8
MOST_SERVER_COST = 1.10

Results = dict[Case, dict[str, list[Sample]]]  # case -> program -> runs


def figures(results: Results) -> Iterator[tuple[Case, str, Costs]]:
    """Wall time counts only where several threads work, and can spin or sleep in turn."""
    for case, samples in results.items():
        for unit in [CPU, WALL] if case.threads > 1 and case.shape != "serve" else [CPU]:
            yield case, unit, medians_of(samples, unit)


def cell(costs: Costs, name: str) -> str:
    return number(costs[name]) if name in costs else "-"


def gap(costs: Costs, backend: str) -> float:
    """sley's cost over the best peer's, or 0 without both."""
    return costs.get(backend, 0) / costs.get(best_of(costs, PEERS), float("inf"))


def table(results: Results) -> str:
    names = [name for name in [*BACKENDS, *PEERS, FLOOR]
             if any(name in samples for samples in results.values())]
    rows = [[case.name, unit, *(cell(costs, name) for name in names),
             *(f"{gap(costs, name):.2f}" if gap(costs, name) else "-" for name in BACKENDS)]
            for case, unit, costs in figures(results)]
    return markdown(["case", "unit", *names, *(f"{name} / best" for name in BACKENDS)], rows)


def gaps(results: Results, most: int) -> str:
    """Each shape is listed once, at its worst, so that one cause does not fill the list."""
    ranked = sorted(((gap(costs, backend), backend, case, unit, costs)
                     for case, unit, costs in figures(results) for backend in BACKENDS),
                    key=lambda entry: -entry[0])
    rows: dict[str, list[str]] = {}
    for times, backend, case, unit, costs in ranked:
        if times > 1 and case.shape not in rows and len(rows) < most:
            best = best_of(costs, PEERS)
            rows[case.shape] = [case.name, unit, *(cell(costs, name) for name in BACKENDS),
                                f"{best} {cell(costs, best)}", cell(costs, FLOOR),
                                f"{times:.2f}x on {backend}"]
    header = ["case", "unit", *BACKENDS, "best peer", "floor", "gap"]
    return markdown(header, list(rows.values())) if rows else "None: no peer is ahead.\n"


def quotients(results: Results, over: Case, under: Case,
              unit: str) -> tuple[list[float], list[str]]:
    """One case's cost over another's: sley's figures, and cells that end with the best peer's."""
    top, bottom = medians_of(results[over], unit), medians_of(results[under], unit)
    ratios = {name: top[name] / bottom[name] for name in top if name in bottom}
    best = best_of({name: top[name] for name in ratios}, PEERS)
    cells = [cell(ratios, name) for name in BACKENDS] + [f"{best} {cell(ratios, best)}"]
    return [ratios.get(name, float("nan")) for name in BACKENDS], cells


def holds(met: bool) -> str:
    return "yes" if met else "NO"


def growth(results: Results) -> str:
    rows = []
    for usual in results:
        if usual.count >= 10 and (large := replace(usual, count=10 * usual.count)) in results:
            ours, cells = quotients(results, large, usual, CPU)
            rows.append([usual.name, *cells, holds(all(x <= MOST_GROWTH for x in ours))])
    header = ["case", *BACKENDS, "best peer", f"at most {MOST_GROWTH}"]
    return markdown(header, rows) if rows else ""


def scaling(results: Results) -> str:
    rows = []
    for two in FAMILIES["scaling"]:
        one = replace(two, threads=1)
        if two == one or two not in results or one not in results:
            continue
        if two.shape == "serve":
            ours, cells = quotients(results, two, one, CPU)
            goal = f"CPU under {MOST_SERVER_COST}", all(x < MOST_SERVER_COST for x in ours)
        else:
            ours, cells = quotients(results, one, two, WALL)
            goal = f"work {LEAST_SPEED_UP} or more", all(x >= LEAST_SPEED_UP for x in ours)
        rows.append([one.name, *cells, goal[0], holds(goal[1])])
    return markdown(["case", *BACKENDS, "best peer", "target", "holds"], rows) if rows else ""
