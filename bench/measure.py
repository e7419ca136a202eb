"""Run one program on one row, once, with the files and the servers that the row needs."""

import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from cases import K, Load, M, Row
from daemons import certificates, conninfo, daemon
from h2load import run_h2load
from report import Sample
from rivals import server_arguments, time_rival

UNSUPPORTED = 3
FILE_SPAN = 32 * M
PATIENCE_S = 30  # A run that overstays by this much has hung.
CORES = sorted(os.sched_getaffinity(0))

# The real servers that clients talk to: their kind and their settings.
DAEMONS = {
    "redis": ("redis", ""),
    "pg": ("postgres", "max_connections = 200\n"),
    "dns": ("dnsmasq", "local=/test/\nhost-record=one.test,127.0.0.7\n"),
    "http": ("nginx", "server { listen 127.0.0.1:@PORT@; root .; keepalive_requests 100000000; }"),
}
# These shapes only vary how sley is called. A peer with no such form runs the plain shape.
PLAIN_SHAPES = {
    "futures": "tasks",
    "channel-await": "channel",
    "shared-channel-await": "shared-channel",
    "scope-block": "tasks",
    "wall-sleep": "sleep",
    "wall-timers": "timers",
    "lease-await": "lease",
    "read-lock-await": "read-lock",
    "broadcast-await": "broadcast",
    "tcp-watched": "tcp",
    "websocket": "tcp",
    "ops-echo": "tcp-echo",
    "task-echo": "tcp-echo",
    "handler-echo": "tcp-echo",
}


@dataclass(frozen=True)
class Program:
    path: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    library: Path | None = None  # The libsley that it runs on.
    rival: str = ""  # Its name in rivals.py, if it has the command line that is described there.


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder to run programs in. It is on a disk, which /tmp may not be."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that it goes.
    with TemporaryDirectory(prefix="sley-", dir="/var/tmp") as folder, certificates() as made:
        os.environ.update(BENCH_CERT=str(made / "good.pem"), BENCH_KEY=str(made / "good.key"))
        (Path(folder) / "data").write_bytes(b"x" * FILE_SPAN)
        os.utime(Path(folder) / "data", (time.time() - 3600,) * 2)  # Few files are read when new.
        yield Path(folder)


@contextmanager
def surroundings(row: Row) -> Iterator[None]:
    """The real server, or the folder, that a row works on."""
    case = row.case
    if case.shape == "list":
        Path(str(case.count)).mkdir(exist_ok=True)
        for number in range(case.count):
            Path(f"{case.count}/{number}").touch()
    if case.shape in ("file-copy", "web-file"):
        Path("message.txt").write_bytes(b"x" * (case.size - 1) + b"\n")
    if case.shape not in DAEMONS:
        yield
        return
    with daemon(*DAEMONS[case.shape]) as server:
        assert server.process
        os.sched_setaffinity(server.process.pid, CORES[:1])
        os.environ.update(BENCH_PORT=str(server.port), BENCH_CONNINFO=conninfo(server.port))
        (server.folder / f"{case.size}.bin").write_bytes(bytes(case.size))
        yield


def pinned(cores: list[int], *command: object) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def output_of(command: list[str], environment: dict[str, str], seconds: float,
              *arguments: object) -> str | None:
    command = [*command, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment,
                          timeout=PATIENCE_S + 2 * seconds)
    if done.returncode == UNSUPPORTED:
        return None
    if done.returncode:
        raise RuntimeError(f"{shlex.join(command)} gave {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def figures_from(command: list[str], environment: dict[str, str], seconds: float) -> Sample | None:
    if (output := output_of(command, environment, seconds)) is None:
        return None
    lines = (line.split(maxsplit=1) for line in output.splitlines())
    return {unit: float(value) for value, unit in lines}


def free_port(protocol: str) -> int:
    kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def stripped_size(library: Path) -> Sample:
    with NamedTemporaryFile() as stripped:
        subprocess.run(["strip", "-o", stripped.name, library], check=True)
        return {"KiB": os.path.getsize(stripped.name) / K}


def run_server(command: list[str], environment: dict[str, str], port: int, load: Load,
               connections: int, seconds: float, generators: Path) -> Sample | None:
    environment = environment | {"BENCH_PORT": str(port)}
    with open("server.log", "w+") as log, subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as server:
        assert server.stdout
        try:
            spoke = select.select([server.stdout], [], [], PATIENCE_S)[0]
            if not spoke or server.stdout.readline() != "ready\n":
                if server.wait(1) == UNSUPPORTED:
                    return None
                raise RuntimeError("the server did not start")
            if load.generator == "h2load":
                return run_h2load(pinned(CORES[:1]), port, server.pid, connections, load.depth,
                                  seconds)
            generator = pinned(CORES[:1], generators / f"load-{load.generator}", load.protocol,
                               port, connections, load.depth, seconds, server.pid)
            return figures_from(generator, environment, seconds)
        except (RuntimeError, subprocess.SubprocessError) as error:
            log.seek(0)
            raise RuntimeError(f"{error}\n{log.read()}".strip()) from error
        finally:
            server.kill()


def measure(program: Program, row: Row, seconds: float, generators: Path) -> Sample | None:
    """None if the program lacks the case."""
    case = row.case
    if case.shape == "library-size":
        return stripped_size(program.library) if program.library else None
    if case.style == "coroutine" and program.library:  # sley has a program in C++ for it.
        program = replace(program, path=program.path.with_name(f"{program.path.name}-cpp"))
    elif case.style == "coroutine":
        row = replace(row, case=(case := replace(case, style="usual")))
    cores = CORES[-1:] if row.one_core else CORES[-case.threads:]
    command, usual = pinned(cores, program.path), [case.argument, str(seconds)]
    settings = {f"BENCH_{name}": str(value) for name, value in row.settings.items()}
    environment = {**os.environ, **program.environment, **settings}
    if row.load:
        port = free_port(row.load.protocol)
        arguments = server_arguments(program.rival, case, port) if program.rival else usual
        sample = run_server(command + arguments, environment, port, row.load, case.count, seconds,
                            generators) if arguments else None
    elif program.rival:
        run = partial(output_of, command, environment, seconds)
        sample = time_rival(program.rival, case, seconds, run)
    else:
        sample = figures_from(command + usual, environment, seconds)
    if sample is None and not program.library and case.shape in PLAIN_SHAPES:
        plain = replace(row, case=replace(case, shape=PLAIN_SHAPES[case.shape]))
        return measure(program, plain, seconds, generators)
    if sample is not None and (missing := set(row.targets) - set(sample)):
        raise RuntimeError(f"it printed no figure in {', '.join(missing)}")
    return sample
