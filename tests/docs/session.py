"""Replays a console block: its commands must succeed, and print what it shows."""

import os
import re
import select
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

PATIENCE_S = 20.0  # Only a failing session waits this long.


class Mismatch(Exception):
    pass


def with_free_ports(session: str, stack: ExitStack) -> str:
    """Replace each loopback port that a command names by one that is held for this session."""
    ports = {}
    commands = "".join(re.findall(r"(?m)^\$ (?:.*\\\n)*.*\n", session))
    for port in set(re.findall(r"127\.0\.0\.1:(\d+)", commands)):
        held = stack.enter_context(socket.socket())
        held.bind(("127.0.0.1", 0))
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        ports[port] = str(held.getsockname()[1])
    return re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda found: ports.get(found[0], found[0]), session)


def start(command: str, folder: Path, backend: str, stack: ExitStack) -> subprocess.Popen[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith("SLEY_")
    }
    if backend:
        environment["SLEY_BACKEND"] = backend
    process = subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=environment,
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    stack.enter_context(process)
    stack.callback(abandon, process)
    return process


def abandon(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def first_lines(process: subprocess.Popen[bytes], count: int) -> str:
    assert process.stdout
    output = b""
    while output.count(b"\n") < count and select.select([process.stdout], [], [], PATIENCE_S)[0]:
        if not (piece := process.stdout.read(1)):
            break
        output += piece
    return output.decode(errors="replace")


def finish(process: subprocess.Popen[bytes], command: str) -> str:
    try:
        output = process.communicate(timeout=PATIENCE_S)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        raise Mismatch(f"`{command}` did not end") from None
    if process.returncode != 0:
        raise Mismatch(f"`{command}` ended with status {process.returncode}:\n{output}")
    return output


def replay(session: str, folder: Path, backend: str) -> None:
    """A command that ends in & is a server. It says that it is ready, and `kill %1` stops it.

    A server may say so before it catches signals. Only an answer shows that it has got that far.
    """
    if re.search(r"(?m)&\n(?:(?!\$ ).*\n)*\$ kill %1$", session):
        raise Mismatch("the server is stopped before it has answered a request")
    with ExitStack() as stack:
        server = None
        steps = re.findall(
            r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", with_free_ports(session, stack)
        )
        for command, shown in steps:
            if command.endswith("&"):
                server = start(f"exec {command[:-1]}", folder, backend, stack)
                output = first_lines(server, max(shown.count("\n"), 1))
            elif server and command == "kill %1":
                server.terminate()
                output, server = finish(server, command), None
            else:
                output = finish(start(command, folder, backend, stack), command)
            if output != shown:
                raise Mismatch(f"`{command}` printed\n{output}instead of\n{shown}")
        if server:
            raise Mismatch("the server is never stopped: end with `kill %1`")
