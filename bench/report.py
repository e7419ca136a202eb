"""Turn the samples of a run into Markdown tables that set sley against its targets."""

import math
import statistics
from dataclasses import dataclass

from cases import Row
from targets import Costs, best_of, cost, is_floor

SLEY, SLEY_EPOLL = OURS = "sley", "sley-epoll"
LEAST_OF_OTHER_BUILD = 0.95  # Below this ratio to another build of sley, a row is marked.

Sample = dict[str, float]  # unit -> value
Samples = dict[str, list[Sample]]  # program -> runs
Results = dict[str, Samples]  # by the row's name


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio_cell(ratio: float | None) -> str:
    return "-" if ratio is None or not math.isfinite(ratio) else f"{ratio:.2f}x"


def medians_of(samples: Samples, unit: str) -> dict[str, float]:
    return {name: statistics.median(run[unit] for run in runs) for name, runs in samples.items()}


def costs_of(samples: Samples, unit: str) -> Costs:
    return {name: cost(value, unit) for name, value in medians_of(samples, unit).items()}


def markdown(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


@dataclass(frozen=True)
class Line:
    """A row's figures in one unit."""

    row: Row
    unit: str
    samples: Samples

    @property
    def label(self) -> str:
        return f"{self.row.name} {self.unit}" if len(self.row.targets) > 1 else self.row.name

    @property
    def costs(self) -> Costs:
        return costs_of(self.samples, self.unit)

    @property
    def best(self) -> str:
        return best_of(self.costs)

    def times_better(self, name: str) -> float | None:
        """Than the best peer."""
        costs = self.costs
        return costs[self.best] / costs[name] if costs.get(name) and self.best in costs else None

    @property
    def ratio(self) -> float | None:
        return self.times_better(SLEY)

    @property
    def holds(self) -> str:
        costs = self.costs
        if not (most := self.row.targets[self.unit].most(costs)):
            return "-"
        missed = [name for name in OURS if name not in costs or costs[name] > most]
        if len(missed) == 1:
            return "NO on epoll" if missed == [SLEY_EPOLL] else "NO on io_uring"
        return "NO" if missed else "yes"

    def cell(self, name: str) -> str:
        medians = medians_of(self.samples, self.unit)
        return number(medians[name]) if name in medians else "-"

    def verdict(self) -> list[str]:
        if self.unit not in self.row.targets:
            return ["-"] * len(VERDICT)
        ratios = [ratio_cell(self.times_better(name)) for name in OURS]
        return [*ratios, self.row.targets[self.unit].text, self.holds]


VERDICT = ["ratio", "on epoll", "target", "holds"]


def lines_of(rows: list[Row], results: Results) -> list[Line]:
    """Those that have a target."""
    return [Line(row, unit, results[row.name]) for row in rows for unit in row.targets]


def table(rows: list[Row], results: Results) -> str:
    """Every program, and for a server every figure that its load generator gives."""
    names = sorted({name for row in rows for name in results[row.name]})
    cells = []
    for row in rows:
        samples = results[row.name]
        printed = (unit for runs in samples.values() for unit in runs[0] if row.load)
        for unit in dict.fromkeys([*row.targets, *printed]):
            line = Line(row, unit, samples)
            cells.append([row.name, unit, *map(line.cell, names), *line.verdict()])
    return markdown(["case", "unit", *names, *VERDICT], cells)


def summary(lines: list[Line]) -> str:
    """sley beside only the best peer and the best floor."""
    cells = [[line.row.name, line.unit, *map(line.cell, OURS),
              f"{line.best} {line.cell(line.best)}".removeprefix("- "),
              line.cell(best_of(line.costs, is_floor)), *line.verdict()] for line in lines]
    return markdown(["case", "unit", "sley", "epoll", "best peer", "floor", *VERDICT], cells)


def paired_ratio(line: Line, name: str, other: str) -> float | None:
    """The median over the rounds, which cancels the machine's drift from one round to the next."""
    rounds = zip(line.samples.get(name, []), line.samples.get(other, []))
    pairs = [(cost(ours[line.unit], line.unit), cost(theirs[line.unit], line.unit))
             for ours, theirs in rounds]
    ratios = [theirs / ours for ours, theirs in pairs if ours]
    return statistics.median(ratios) if ratios else None


def beside_build(lines: list[Line], build: str) -> str:
    """How many times better this build of sley is than the one that --with has named."""
    cells = []
    for line in lines:
        ratios = {name: paired_ratio(line, name, f"{name}@{build}") for name in OURS}
        lost = any(ratio is not None and ratio < LEAST_OF_OTHER_BUILD for ratio in ratios.values())
        figures = (cell for name, ratio in ratios.items()
                   for cell in (line.cell(name), line.cell(f"{name}@{build}"), ratio_cell(ratio)))
        cells.append([line.row.name, line.unit, *figures, "LOST" if lost else ""])
    header = ["case", "unit", "sley", build, "ratio", "epoll", build, "ratio", "over 5%"]
    return markdown(header, cells)
