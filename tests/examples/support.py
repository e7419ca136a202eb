"""Runs the built examples as their users do. SLEY_EXAMPLES names the folder that holds them."""

import os
import select
import signal
import subprocess
import sys
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Only a failing test waits this long.
PATIENCE_S = 20.0 * int(os.environ.get("SLEY_TEST_SLOWDOWN", "1"))
if os.environ.get("SLEY_SANITIZE") == "thread":
    PATIENCE_S *= 3

# What runs the examples of a build for Windows, if this is one.
WINE = os.environ["SLEY_WINE"].split("|") if os.environ.get("SLEY_WINE") else []
# Wine turns SIGINT into Ctrl-C, and has no way to deliver SIGTERM.
STOP_SIGNALS = (signal.SIGINT,) if WINE else (signal.SIGINT, signal.SIGTERM)

Address = tuple[str, int]

# Tests stay on loopback, whatever the environment says about proxies and databases.
for variable in list(os.environ):
    if variable.lower().endswith("_proxy") or variable.startswith("PG"):
        del os.environ[variable]


def command(name: str, *arguments: object) -> list[str]:
    program = Path(os.environ["SLEY_EXAMPLES"]) / (name + ".exe" if WINE else name)
    return [*WINE, str(program), *map(str, arguments)]


def run(name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    """Run an example to its end."""
    return subprocess.run(
        command(name, *arguments), capture_output=True, text=True, timeout=PATIENCE_S
    )


def address_text(address: Address) -> str:
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass
class Server:
    process: subprocess.Popen[str]
    address: Address

    def stop(self, signo: int = STOP_SIGNALS[-1]) -> tuple[int, str]:
        """Send a signal, and return the exit status and what went to standard error."""
        self.process.send_signal(signo)
        return self.wait()

    def wait(self) -> tuple[int, str]:
        """The same for a server that is ending."""
        errors = self.process.communicate(timeout=PATIENCE_S)[1]
        return self.process.returncode, errors


@contextmanager
def serving(name: str, *arguments: object) -> Iterator[Server]:
    """Start a server example. Unless the test stops it, it must end cleanly on a signal."""
    with subprocess.Popen(
        command(name, *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout
            spoke = select.select([process.stdout], [], [], PATIENCE_S)[0]
            line = process.stdout.readline() if spoke else ""
            if not line.startswith("listening on "):
                process.kill()
                raise AssertionError(f"{name} did not start: {line!r} {process.communicate()}")
            host, _, port = line.split()[2].rpartition(":")
            server = Server(process, (host.strip("[]"), int(port)))
            yield server
            if process.returncode is None:
                status, errors = server.stop()
                assert status == 0, f"{name} ended with status {status}: {errors}"
        finally:
            process.kill()


def main() -> None:
    """Run the calling file's tests. Under Wine, skip those in tests/windows/left_out.txt."""
    lines = (Path(__file__).parent / "../windows/left_out.txt").read_text().splitlines()
    listed = [line.split(" ", 2)[1:] for line in lines
              if WINE and line.startswith(Path(sys.argv[0]).name + " ")]
    for group in unittest.TestCase.__subclasses__():
        for name, test in list(vars(group).items()):
            reason = next((reason for part, reason in listed if part in name), None)
            if name.startswith("test_") and reason:
                print(f"left out: {name}: {reason}")
                setattr(group, name, unittest.skip(reason)(test))
    unittest.main()
