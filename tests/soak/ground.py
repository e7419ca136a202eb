"""What the soak's clients share: the bytes that they send, their tally, and how they fail."""

import random
from collections import Counter

Address = tuple[str, int]

TIMEOUT_S = 0.3  # The aggregator waits this long for its back ends.
PATIENCE_S = 60.0  # Only a failing run waits this long.

NOISE = random.randbytes(12 << 20)

tally: Counter[str] = Counter()


class Fault(Exception):
    """The servers did something wrong."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Fault(otherwise)


def noise(size: int) -> bytes:
    start = random.randrange(len(NOISE) - size)
    return NOISE[start:start + size]


def some_size(most: int) -> int:
    """From 1 to `most`, with every order of magnitude as likely."""
    return int(most ** random.random())


def verify(got: bytes, expected: bytes) -> None:
    require(got == expected, f"wrong bytes: {got[:40]!r}... ({len(got)}) "
                             f"for {expected[:40]!r}... ({len(expected)})")
    tally["bytes"] += len(got)
