"""Load an HTTP/2 server on 127.0.0.1 with h2load, and measure it as the other generators do."""

import re
import subprocess

from clocks import children_cpu_ns, process_cpu_ns
from report import Sample

BODY = "Hello, World!"
TOTALS = re.compile(r"finished in \S+, (?P<rate>\S+) req/s.*"
                    r" (?P<requests>\d+) succeeded, 0 failed, 0 errored, 0 timeout.*"
                    r" 0 3xx, 0 4xx, 0 5xx.* \((?P<bytes>\d+)\) data", re.DOTALL)


def run_h2load(prefix: list[str], port: int, pid: int, connections: int, streams: int,
               seconds: float) -> Sample:
    url = f"http://127.0.0.1:{port}/"
    if (body := subprocess.check_output(["nghttp", url], text=True, timeout=10)) != BODY:
        raise RuntimeError(f"the server answered {body!r}")
    command = ["h2load", f"-c{connections}", f"-m{streams}", f"-D{seconds * 1e3:.0f}ms", url]
    server_ns, load_ns = process_cpu_ns(pid), children_cpu_ns()
    report = subprocess.check_output([*prefix, *command], text=True, timeout=30 + seconds)
    server_ns, load_ns = process_cpu_ns(pid) - server_ns, children_cpu_ns() - load_ns
    found = TOTALS.search(report)
    if not found or not 0 < int(found["requests"]) * len(BODY) <= int(found["bytes"]):
        raise RuntimeError(f"h2load reports:\n{report}")
    requests, rate = int(found["requests"]), float(found["rate"])
    wall_ns = requests / rate * 1e9
    return {"req/s": rate, "CPU us/req": server_ns / requests / 1e3,
            "server busy": server_ns / wall_ns, "load busy": load_ns / wall_ns}
