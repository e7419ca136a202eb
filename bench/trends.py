"""What the sweep shows across its rows: how costs grow, how threads scale, and the worst gaps."""

from dataclasses import replace

from cases import CPU, SERVER_CPU, WALL, Case
from report import OURS, Line, Results, markdown, medians_of, number, summary
from sweep import FAMILIES
from targets import best_of

MOST_GROWTH = 1.25
LEAST_SPEED_UP = 1.8
MOST_SERVER_COST = 1.10
HEADER = ["case", "sley", "epoll", "best peer", "target", "holds"]


def gaps(lines: list[Line], most: int) -> str:
    """Each shape is listed once, at its worst, so that one cause does not fill the list."""
    def worse_ratio(line: Line) -> float:
        return min(line.times_better(name) or 1 for name in OURS)

    worst: dict[str, Line] = {}
    for line in sorted(lines, key=worse_ratio):
        if worse_ratio(line) < 1:
            worst.setdefault(line.row.case.shape, line)
    return summary(list(worst.values())[:most]) if worst else "None: no peer is ahead.\n"


def quotients(results: Results, over: Case, under: Case,
              unit: str) -> tuple[list[float], list[str]]:
    """One case's cost over another's: sley's figures, and cells that end with the best peer's."""
    top, bottom = medians_of(results[over.name], unit), medians_of(results[under.name], unit)
    ratios = {name: top[name] / bottom[name] for name in top if name in bottom}
    best = best_of({name: top[name] for name in ratios})
    ours = [ratios.get(name, float("nan")) for name in OURS]
    return ours, [*map(number, ours), f"{best} {number(ratios[best])}" if best in ratios else "-"]


def holds(met: bool) -> str:
    return "yes" if met else "NO"


def growth(lines: list[Line], results: Results) -> str:
    rows = []
    for case in dict.fromkeys(line.row.case for line in lines):
        if case.count >= 10 and (large := replace(case, count=10 * case.count)).name in results:
            ours, cells = quotients(results, large, case, CPU)
            rows.append([case.name, *cells, f"{MOST_GROWTH} or less",
                         holds(all(x <= MOST_GROWTH for x in ours))])
    return markdown(HEADER, rows) if rows else ""


def scaling(results: Results) -> str:
    rows = []
    for two in FAMILIES["scaling"]:
        one = replace(two, threads=1)
        if two == one or two.name not in results or one.name not in results:
            continue
        if two.shape == "tcp-echo":
            ours, cells = quotients(results, two, one, SERVER_CPU)
            goal = f"CPU under {MOST_SERVER_COST}", all(x < MOST_SERVER_COST for x in ours)
        else:
            ours, cells = quotients(results, one, two, WALL)
            goal = f"work {LEAST_SPEED_UP} or more", all(x >= LEAST_SPEED_UP for x in ours)
        rows.append([one.name, *cells, goal[0], holds(goal[1])])
    return markdown(HEADER, rows) if rows else ""
