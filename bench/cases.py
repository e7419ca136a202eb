"""What a program is asked to run, and how a row of a report is measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from targets import Target

K, M = 1 << 10, 1 << 20
MILLION = 1_000_000
CPU, WALL, SERVER_CPU = "CPU ns", "ns", "CPU us/req"


@dataclass(frozen=True)
class Case:
    shape: str
    count: int = 1
    size: int = 64
    threads: int = 1
    style: str = "task"

    @property
    def name(self) -> str:
        """The shape, and whatever is not the default."""
        size = next(f"{self.size // unit}{letter}" for unit, letter in ((M, "M"), (K, "K"), (1, ""))
                    if self.size % unit == 0)
        words = {
            f"count={self.count}": self.count != Case.count,
            f"size={size}": self.size != Case.size,
            f"threads={self.threads}": self.threads != Case.threads,
            self.style: self.style != Case.style,
        }
        return " ".join([self.shape, *(word for word, shown in words.items() if shown)])

    @property
    def argument(self) -> str:
        return f"{self.shape},{self.style},{self.count},{self.size},{self.threads}"


@dataclass(frozen=True)
class Load:
    """What drives a server, over as many connections as its case's count."""

    generator: str = "echo"  # a program of load/, or h2load
    protocol: str = "tcp"
    depth: int = 1  # requests in flight on each connection
    share: float = 0  # of the best peer's capacity, for an open loop


@dataclass(frozen=True)
class Row:
    name: str
    case: Case
    targets: Mapping[str, Target]  # by unit
    load: Load | None = None
    settings: Mapping[str, object] = field(default_factory=dict)  # BENCH_NAME, by NAME
    length: float = 1  # of a run, times --seconds. With 0, the first round alone is timed.
    runs: float = 1  # times --runs, rounded up
    one_core: bool = False
    raced: bool = True  # Peers take part.
    only: tuple[str, ...] = ()  # the peers that take part, if not all
    without: tuple[str, ...] = ()  # programs that accept the case but cannot finish it
    only_by_name: bool = False  # A whole run leaves it out, since its figures do not repeat.


Groups = dict[str, list[Row]]  # by title
