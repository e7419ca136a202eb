"""Time every family of ops beside its rivals, over sizes and styles. See bench/README.md."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from clocks import children_cpu_ns
from daemons import daemon
from report import Sample
from run import CORES, UNSUPPORTED, free_port, output_of, pinned
from wide.cases import BACKENDS, Case, scratch
from wide.table import COLD, FAMILIES
from wide.verdicts import CPU, FLOOR, PEERS, WALL, Results, gaps, growth, scaling, table

SLOW_RUN_NS = 0.25e9  # A run that takes more CPU time than this is not repeated.
SERVERS = {
    "redis": ("redis", ""),
    "dns": ("dnsmasq", "local=/test/\nhost-record=one.test,127.0.0.7\n"),
    "http": ("nginx", "server { listen 127.0.0.1:@PORT@; root .; keepalive_requests 100000000; }"),
}


def run_server(command: list[str], case: Case, load: Path, seconds: float) -> Sample | None:
    port = os.environ["BENCH_PORT"] = str(free_port("tcp"))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            if server.stdout.readline() != "ready\n":
                if server.wait() == UNSUPPORTED:
                    return None
                raise subprocess.CalledProcessError(server.returncode, command)
            arguments = "tcp", port, case.count, 1, seconds, server.pid
            return {CPU: 1000 * float((output_of(pinned(CORES[:1], load, *arguments)) or [])[1])}
        finally:
            server.kill()


def run_once(program: list[str], case: Case, options: argparse.Namespace) -> Sample | None:
    seconds = 0 if case in COLD else options.seconds
    command = pinned(CORES[-case.threads:], *program, case.argument, seconds)
    if case.shape == "serve":
        return run_server(command, case, options.peers_dir / "load", 5 * options.seconds)
    words = output_of(command)
    return dict(zip([CPU, WALL], map(float, words), strict=True)) if words else None


@contextmanager
def surroundings(case: Case) -> Iterator[None]:
    """The real server, or the folder, that a case works on."""
    if case.shape == "list":
        Path(str(case.count)).mkdir(exist_ok=True)
        for number in range(case.count):
            Path(f"{case.count}/{number}").touch()
    with ExitStack() as stack:
        if case.shape in SERVERS:
            server = stack.enter_context(daemon(*SERVERS[case.shape]))
            assert server.process
            os.sched_setaffinity(server.process.pid, CORES[:1])
            os.environ["BENCH_PORT"] = str(server.port)
            (server.folder / f"{case.size}.bin").write_bytes(bytes(case.size))
        yield


def measure(styles: list[Case], options: argparse.Namespace, failures: list[str]) -> Results:
    """Interleave the styles of one case with the rivals, which they share."""
    plain = replace(styles[0], style=Case.style)
    turns = {(plain, name): [str(options.peers_dir / f"wide-{name}")] for name in [*PEERS, FLOOR]}
    for case in styles:
        for backend in BACKENDS:
            turns[case, backend] = ["env", f"SLEY_BACKEND={backend}", str(options.program)]
    samples: dict[tuple[Case, str], list[Sample]] = {}
    with surroundings(plain):
        for _ in range(options.runs):
            for (case, name), program in list(turns.items()):
                before, sample = children_cpu_ns(), None
                try:
                    sample = run_once(program, case, options)
                except subprocess.SubprocessError as error:
                    failures.append(f"{name} on {case.name}: {error}")
                if sample:
                    samples.setdefault((case, name), []).append(sample)
                if not sample or children_cpu_ns() - before > SLOW_RUN_NS:
                    del turns[case, name]
    if not any(name in PEERS for _, name in samples):
        failures.append(f"{plain.name} has no rival")
    failures += [f"{backend} has no figure for {case.name}" for case in styles
                 for backend in BACKENDS if (case, backend) not in samples]
    return {case: {name: runs for (ran, name), runs in samples.items()
                   if ran == case or name not in BACKENDS} for case in styles}


def parse_arguments() -> tuple[argparse.Namespace, dict[str, list[Case]]]:
    parser = argparse.ArgumentParser(prog="./dev bench --wide", description=__doc__)
    add = parser.add_argument
    for name in "program", "peers_dir":
        add(name, type=lambda text: Path(text).resolve(), help=argparse.SUPPRESS)
    add("--cases", default="", metavar="REGEX", help="those whose FAMILY/NAME has a match")
    add("--list", action="store_true", help="name the cases, and run none")
    add("--runs", type=int, default=3, help="how many runs each median is taken from")
    add("--seconds", type=float, default=0.03, help="length of one run")
    add("--worst", type=int, default=10, help="how many gaps to list")
    add("--json", type=lambda text: Path(text).resolve(), help="default: build/bench/wide.json")
    options = parser.parse_args()
    options.json = options.json or options.program.with_name("wide.json")
    if options.runs < 1 or options.seconds <= 0:
        parser.error("--runs and --seconds must be above 0")
    try:
        wanted = re.compile(options.cases)
    except re.error as error:
        parser.error(f"--cases: {error}")
    chosen = {family: [case for case in dict.fromkeys(cases)
                       if wanted.search(f"{family}/{case.name}")]
              for family, cases in FAMILIES.items()}
    if not any(chosen.values()):
        parser.error(f"no case matches; the families are {', '.join(FAMILIES)}")
    return options, {family: cases for family, cases in chosen.items() if cases}


def main() -> None:
    options, chosen = parse_arguments()
    if options.list:
        print("\n".join(f"{family}/{case.name}" for family in chosen for case in chosen[family]))
        return
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    results: Results = {}
    records: list[object] = []
    failures: list[str] = []
    with scratch() as folder:
        os.chdir(folder)
        for family, cases in chosen.items():
            began = time.monotonic()
            groups: dict[Case, list[Case]] = {}
            for case in cases:
                groups.setdefault(replace(case, style=Case.style), []).append(case)
            part: Results = {}
            for styles in groups.values():
                part |= measure(styles, options, failures)
            print(f"## {family} ({time.monotonic() - began:.0f} s)\n\n{table(part)}", flush=True)
            results |= part
            records += [{"family": family, **asdict(case), "samples": samples}
                        for case, samples in part.items()]
            options.json.write_text(json.dumps(records, indent=1) + "\n")
    sections = {
        "Ten times as many": growth(results),
        "A second thread": scaling(results),
        "Worst gaps": gaps(results, options.worst),
    }
    print("\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text), end="")
    if failures:
        sys.exit("\n".join(f"error: {failure}" for failure in failures))


if __name__ == "__main__":
    main()
