"""Put the tables and the chart of a run into docs/, with what it ran on."""

import os
import platform
import re
import subprocess
from pathlib import Path

from chart import chart
from report import Line, summary

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
BEGIN, END = "<!-- begin ./dev bench --publish -->\n", "<!-- end ./dev bench --publish -->\n"

CONDA = {"asio": "Asio", "libboost": "Boost.Fiber", "go": "Go", "libuv": "libuv", "nginx": "nginx"}
CONDA_COMMON = {"libhiredis": "hiredis", "libcurl": "libcurl", "openssl": "OpenSSL"}
DEBIAN = {"libevent-dev": "libevent", "libst-dev": "State Threads", "librust-tokio-dev": "Tokio"}


def version_in(text: str) -> str:
    found = re.search(r"\d+(\.\d+)+", text)
    return found[0] if found else "(version unknown)"


def version_from(*command: str) -> str:
    try:
        return version_in(subprocess.run(command, capture_output=True, text=True).stdout)
    except FileNotFoundError:
        return version_in("")


def setup(peers_dir: Path) -> dict[str, str]:
    """The machine and the versions."""
    def from_conda(packages: dict[str, str]) -> list[str]:
        found = []
        for package, name in packages.items():
            files = peers_dir.glob(f"*/conda-meta/{package}-[0-9]*")
            found.append(f"{name} {max((version_in(file.name) for file in files), default='')}")
        return found

    debian = [f"{name} {version_from('dpkg-query', '-W', key)}" for key, name in DEBIAN.items()]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = [
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        f"Linux {version_in(platform.release())}",
        f"gcc {version_from('gcc', '-dumpfullversion')}",
        f"liburing {version_from('pkg-config', '--modversion', 'liburing')}",
    ]
    return {
        "Machine": ", ".join(machine),
        "Peers": ", ".join(sorted(from_conda(CONDA) + debian, key=str.lower)),
        "Client and TLS libraries": ", ".join(from_conda(CONDA_COMMON)),
    }


def around_block() -> tuple[str, str]:
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"error: {PAGE} lacks the lines\n{BEGIN}{END}")
    return before, after


def publish(groups: dict[str, list[Line]], facts: dict[str, str], failures: list[str]) -> None:
    before, after = around_block()
    parts = [
        f"![How many times better sley is than the best peer, in each row]({CHART.name})\n",
        "| | |\n| --- | --- |\n" + "".join(f"| {key} | {facts[key]} |\n" for key in facts),
        *(f"## {title}\n\n{summary(rows)}" for title, rows in groups.items()),
    ]
    if failures:
        parts.append(f"These programs failed a run, and left their case: {', '.join(failures)}.\n")
    CHART.write_text(chart(groups))
    PAGE.write_text("\n".join([before + BEGIN, *parts, END + after]))
