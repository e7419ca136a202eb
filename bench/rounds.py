"""Run the programs of one case by turns, for as long as each can still matter."""

import subprocess
from collections.abc import Callable, Collection

from report import FLOORS, PEERS, RATE_UNITS, TARGET_UNITS, Sample, costs_of, medians_of

Runner = Callable[[], Sample | None]  # None: the program lacks the feature
Samples = dict[str, list[Sample]]  # program -> runs

# To go on after each round, a peer or floor must be within so many times the best one's cost, and
# among so many of the best.
CUTS = ((2, 99), (1.4, 5), (1.15, 3))
# What a program that crashes, hangs or prints nonsense raises. A daemon raises the first.
FAILURES = (AssertionError, OSError, RuntimeError, ValueError, subprocess.SubprocessError)


def outclassed(samples: Samples, group: list[str], margin: float, places: int) -> set[str]:
    """Those who miss the cut in every unit. A program's best run is set against the best median."""
    rivals = {name: runs for name, runs in samples.items() if name in group}
    behind = set(rivals)
    units = {unit for runs in rivals.values() for unit in runs[0]} & (TARGET_UNITS | RATE_UNITS)
    for unit in units:
        medians = costs_of(medians_of(rivals, unit), unit)
        for name in sorted(medians, key=medians.__getitem__)[:places]:
            costs = (costs_of({name: run[unit]}, unit).get(name, 0) for run in rivals[name])
            if min(costs) <= min(medians.values()) * margin:
                behind.discard(name)
    return behind if units else set()


def interleave(
    runners: dict[str, Runner],
    runs: int,
    keep: Collection[str] = (),
    on_failure: Callable[[str, Exception], None] | None = None,
) -> Samples:
    """A program leaves once it fails, or is outclassed and not in `keep`. Its samples stay."""
    samples: Samples = {}
    left: set[str] = set()
    for done in range(runs):
        for name, runner in runners.items():
            try:
                sample = None if name in left else runner()
            except FAILURES as error:
                if not on_failure:
                    raise
                on_failure(name, error)
                sample = None
            if sample:
                samples.setdefault(name, []).append(sample)
            else:
                left.add(name)
        margin, places = CUTS[min(done, len(CUTS) - 1)]
        for group in PEERS, FLOORS:
            left |= outclassed(samples, group, margin, places).difference(keep)
    return samples
