"""Run the programs of one row by turns, for as long as each can still matter."""

import subprocess
import time
from collections.abc import Callable

from cases import Row
from report import Sample, Samples, costs_of
from targets import cost, is_floor, is_peer

Runner = Callable[[], Sample | None]  # None: the program lacks the case

# To go on after each round, a peer or floor must be within so many times the best one's cost, and
# among so many of the best.
CUTS = ((2, 5), (1.4, 3), (1.15, 3))
# What a program that crashes, hangs or prints nonsense raises.
FAILURES = (OSError, RuntimeError, ValueError, subprocess.SubprocessError)


def outclassed(row: Row, rivals: Samples, margin: float, places: int) -> set[str]:
    """Those who miss the cut in every unit. A program's best run is set against the best median."""
    behind = set(rivals)
    for unit in row.targets:
        medians = costs_of(rivals, unit)
        for name in sorted(medians, key=medians.__getitem__)[:places]:
            if min(cost(run[unit], unit) for run in rivals[name]) <= min(medians.values()) * margin:
                behind.discard(name)
    return behind.difference(*(target.rivals for target in row.targets.values()))


def interleave(row: Row, runners: dict[str, Runner], runs: int, slow_s: float,
               on_failure: Callable[[str, object], None]) -> Samples:
    """A program leaves once it fails, is outclassed, or has taken over `slow_s` for a run. Its
    samples stay. Every other round goes backwards, so that no program always follows another."""
    samples: Samples = {}
    staying = list(runners)
    for done in range(runs):
        for name in staying[::-1 if done % 2 else 1]:
            began, sample = time.monotonic(), None
            try:
                if sample := runners[name]():
                    samples.setdefault(name, []).append(sample)
            except FAILURES as error:
                on_failure(name, error)
            if not sample or time.monotonic() - began > slow_s:
                staying.remove(name)
        for kind in is_peer, is_floor:
            rivals = {name: samples[name] for name in samples if kind(name)}
            behind = outclassed(row, rivals, *CUTS[min(done, len(CUTS) - 1)])
            staying = [name for name in staying if name not in behind]
    return samples
