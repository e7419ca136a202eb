"""Real servers on loopback, and certificates for them, as tests/support/daemon.h gives to C."""

import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from support import PATIENCE_S

SCRIPTS = Path(__file__).resolve().parent.parent / "support"


class Daemon:
    def __init__(self, kind: str, folder: Path, port: int) -> None:
        self.kind, self.folder, self.port = kind, folder, port
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start it, or start it again, and wait until it answers."""
        script = [str(SCRIPTS / "daemon.sh"), self.kind, str(self.port)]
        with open(self.folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *script], cwd=self.folder, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 3 * PATIENCE_S
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"{self.kind} did not start:\n{self.log()}")
            time.sleep(0.005)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def answers(self) -> bool:
        if self.kind == "postgres":
            return "ready to accept connections" in self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGQUIT if self.kind == "postgres" else signal.SIGKILL)
            self.process.wait()


@contextmanager
def daemon(kind: str, settings: str = "") -> Iterator[Daemon]:
    """Run nginx, redis, dnsmasq or postgres. In `settings`, @PORT@ stands for its port."""
    with TemporaryDirectory(prefix="sley-") as folder, socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server = Daemon(kind, Path(folder), reserved.getsockname()[1])
        (server.folder / "settings").write_text(settings.replace("@PORT@", str(server.port)))
        try:
            server.start()
            yield server
        finally:
            server.kill()


def conninfo(port: int) -> str:
    """A connection string for the postgres at `port`."""
    return (f"hostaddr=127.0.0.1 port={port} user=test dbname=postgres passfile=/nonexistent "
            "sslmode=disable gssencmode=disable")


@contextmanager
def certificates() -> Iterator[Path]:
    """A folder with what certificates.sh makes."""
    with TemporaryDirectory(prefix="sley-") as folder:
        subprocess.run([SCRIPTS / "certificates.sh", folder], check=True, timeout=PATIENCE_S)
        yield Path(folder)
