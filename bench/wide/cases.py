"""What a case of the sweep and of the check is, and the files that its program expects."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from daemons import certificates

K, M = 1 << 10, 1 << 20
FILE_SPAN = 32 * M
BACKENDS = ["io_uring", "epoll"]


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


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder to run programs in. It is on a disk, which /tmp may not be."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that it goes.
    with TemporaryDirectory(prefix="sley-", dir="/var/tmp") as folder, certificates() as made:
        os.environ.update(BENCH_CERT=str(made / "good.pem"), BENCH_KEY=str(made / "good.key"))
        (Path(folder) / "data").write_bytes(b"x" * FILE_SPAN)
        yield Path(folder)
