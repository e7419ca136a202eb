"""What a row's figure must reach, on both back ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass

RATES = {"req/s", "GB/s", "% of best"}  # More is better in these units, and less in all others.

Costs = dict[str, float]  # program -> a number of which less is better


def cost(value: float, unit: str) -> float:
    if unit in RATES:
        return 1 / value if value else math.inf
    return abs(value)


def is_floor(program: str) -> bool:
    return program.startswith("raw-")


def is_peer(program: str) -> bool:
    return not is_floor(program) and not program.startswith("sley")


def best_of(costs: Costs, kind: Callable[[str], bool] = is_peer) -> str:
    return min(filter(kind, costs), key=costs.__getitem__, default="-")


@dataclass(frozen=True)
class Target:
    text: str
    most: Callable[[Costs], float]  # The most that sley may cost, or 0 if the run cannot tell.
    rivals: tuple[str, ...] = ()  # Peers that must run to the end, however far behind.


def times(factor: float, *rivals: str) -> Target:
    """That many times better than the best peer, or than the best of `rivals`."""
    def most(costs: Costs) -> float:
        return costs.get(best_of(costs, rivals.__contains__ if rivals else is_peer), 0) / factor

    return Target(f"{factor}x {'/'.join(rivals)}".strip(), most, rivals)


def times_but_tmc(factor: float) -> Target:
    """For rows where a stack is most of a task's cost. TooManyCooks, whose tasks are C++ coroutines
    with no stacks, is then no measure, though it still counts in the ratio."""
    def most(costs: Costs) -> float:
        return times(factor).most({name: costs[name] for name in costs if name != "tmc"})

    return Target(f"{factor}x, tmc aside", most, ("libfiber", "photon"))


def times_each(**factors: float) -> Target:
    """That many times better than each of those peers that has run."""
    def most(costs: Costs) -> float:
        return min((costs[name] / by for name, by in factors.items() if name in costs), default=0)

    text = ", ".join(f"{by}x {name}" for name, by in factors.items())
    return Target(text, most, tuple(factors))


def under(limit: float) -> Target:
    return Target(f"under {limit:,}", lambda _: math.nextafter(limit, 0))


def at_least(rate: float) -> Target:
    return Target(f"{rate} or more", lambda _: 1 / rate)


NO_TARGET = Target("-", lambda _: 0)
MATCH = times(0.95)  # As good as the best peer, less the noise of a ratio.

# For work that is mostly the kernel's.
PEER_OR_FLOOR = Target("2x or floor+10%", lambda costs: max(
    times(2).most(costs), 1.1 * costs.get(best_of(costs, is_floor), 0)))
