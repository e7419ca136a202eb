"""Load an HTTP server on 127.0.0.1 with wrk, and measure it as the other generators do."""

import math
import re
import resource
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

from report import Sample


def children_cpu_ns() -> float:
    """The user plus system time of those that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def process_cpu_ns(pid: int) -> float:
    return time.clock_gettime_ns(~pid << 3 | 2)  # What clock_getcpuclockid() gives on Linux.


def run_wrk(prefix: list[str], port: int, pid: int, connections: int, seconds: float) -> Sample:
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as client:
        client.request("GET", "/")
        if (body := client.getresponse().read()) != b"Hello, World!":
            raise RuntimeError(f"the server answered {body!r}")
    command = ["wrk", "-t1", f"-c{connections}", f"-d{math.ceil(seconds)}s"]
    server_ns, load_ns = process_cpu_ns(pid), children_cpu_ns()
    report = subprocess.check_output([*prefix, *command, f"http://127.0.0.1:{port}/"], text=True)
    server_ns, load_ns = process_cpu_ns(pid) - server_ns, children_cpu_ns() - load_ns
    found = re.search(r"(\d+) requests in.*Requests/sec: +(\S+)", report, re.DOTALL)
    if not found or "errors" in report or "Non-2xx" in report:
        raise RuntimeError(f"wrk reports:\n{report}")
    requests, rate = int(found[1]), float(found[2])
    wall_ns = requests / rate * 1e9
    return {"req/s": rate, "CPU us/req": server_ns / requests / 1e3,
            "server busy": server_ns / wall_ns, "load busy": load_ns / wall_ns}
