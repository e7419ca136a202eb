"""Count sley's instructions and system calls, and compare them with the kept table."""

import argparse
import os
import platform
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import K, Case
from measure import scratch
from report import markdown

BACKENDS = ["io_uring", "epoll"]
KEPT = Path(__file__).with_name("kept.md")
COLUMNS = ["instructions", *(f"calls on {backend}" for backend in BACKENDS)]
TOLERANCE = 0.02
FOREIGN_TOLERANCE = 0.25  # For instructions, if the table was kept with other tools.
CALLS_SLACK = 0.02  # For each operation, since most counts of calls are zero or near it.
MARK = "getppid"
STRETCHES = 3
TIMEOUT_S = 120

# Each case, and the operations in one stretch of it: a whole number of its rounds.
SCENARIOS = {
    Case("post"): 2048,
    Case("yield", 2): 2048,
    Case("yield", style="handler"): 2048,
    Case("yield", style="thread"): 256,
    Case("yield", 2, style="usual"): 2048,
    Case("race", style="usual"): 2048,
    Case("futures", 64, style="usual"): 2048,
    Case("own-op"): 2048,
    Case("join"): 2048,
    Case("tasks", 64): 2048,
    Case("cancel", 64): 2048,
    Case("all-of", 8): 2048,
    Case("any-of", 2): 2048,
    Case("any-of", 64): 2048,
    Case("sequence", 8): 2048,
    Case("deep-all", 16): 2048,
    Case("deep-scope", 16): 2048,
    Case("deep-timeout"): 2048,
    Case("timers", 64): 2048,
    Case("rearm", 1000): 4000,
    Case("mutex", 8): 2048,
    Case("semaphore", 8): 2048,
    Case("key", 8): 2048,
    Case("event", 8): 2048,
    Case("cond", 8): 2048,
    Case("monitor", 8): 2048,
    Case("channel", size=8): 8192,
    Case("channel-await", size=8): 8192,
    Case("channel-timeout", size=8): 2048,
    Case("tcp"): 64,
    Case("tcp", style="handler"): 64,
    Case("tcp", style="thread"): 64,
    Case("tcp", 16): 128,
    Case("tcp", size=16 * K): 64,
    Case("tcp-timeout"): 64,
    Case("until", size=K): 64,
    Case("writev"): 64,
    Case("unix"): 64,
    Case("pipe"): 64,
    Case("tls"): 64,
    Case("copy"): 32,
    Case("frames", 64): 1024,
    Case("connect"): 32,
    Case("udp"): 64,
    Case("udp-calls", 32): 512,
    Case("file-read", size=4 * K): 128,
    Case("fd-wait"): 64,
    Case("watch", 16): 128,
    Case("signal"): 64,
}

Row = list[float]  # in the order of COLUMNS


def run_marked(tool: list[str], backend: str, program: Path, cases: list[Case],
               folder: Path) -> list[str]:
    """Return the process id that each case had."""
    environment = {name: value for name, value in os.environ.items() if name.startswith("BENCH_")}
    environment.update(PATH=os.environ["PATH"], SLEY_BACKEND=backend, LD_BIND_NOW="1")
    # callgrind counts each byte that `rep movsb` or `rep stosb` moves as an instruction.
    environment["GLIBC_TUNABLES"] = ":".join(
        f"glibc.cpu.x86_rep_{name}_threshold={1 << 30}" for name in ("movsb", "stosb"))
    arguments = [f"{case.argument},{SCENARIOS[case]}" for case in cases]
    command = ["timeout", "--foreground", "-sKILL", str(TIMEOUT_S), *tool, str(program), *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"error: {tool[0]} on {backend} ended with status {done.returncode}")
    return done.stdout.split()


def least(case: Case, stretches: list[int]) -> int:
    """A packet that the kernel delivers late only adds work, so the smallest is the truest."""
    if len(stretches) != STRETCHES:
        sys.exit(f"error: {case.name} left {len(stretches)} stretches, not {STRETCHES}")
    return min(stretches)


def instructions(program: Path, cases: list[Case], folder: Path) -> list[float]:
    tool = ["valgrind", "-q", "--tool=callgrind", f"--dump-before={MARK}",
            "--callgrind-out-file=callgrind.%p"]
    figures = []
    for case, pid in zip(cases, run_marked(tool, "epoll", program, cases, folder), strict=True):
        dumps = sorted(folder.glob(f"callgrind.{pid}.*"))[1:]
        totals = [re.findall(r"^totals: (\d+)", dump.read_text(), re.M)[0] for dump in dumps]
        figures.append(least(case, list(map(int, totals))) / SCENARIOS[case])
    return figures


def calls(backend: str, program: Path, cases: list[Case], folder: Path) -> list[Counter[str]]:
    """Those of each case's smallest stretch, by name."""
    tool = ["strace", "-ff", "-qq", "-e", "raw=all", "-o", backend]
    found = []
    for case, pid in zip(cases, run_marked(tool, backend, program, cases, folder), strict=True):
        stretches = (folder / f"{backend}.{pid}").read_text().split(MARK)[1:-1]
        names = [Counter(re.findall(r"^(\w+)\(", stretch, re.M)) for stretch in stretches]
        totals = [counted.total() for counted in names]
        found.append(names[totals.index(least(case, totals))])
    return found


def tools() -> str:
    compiler = subprocess.check_output([os.environ.get("CC", "cc"), "--version"], text=True)
    return f"{platform.machine()}, {compiler.splitlines()[0]}, {' '.join(platform.libc_ver())}"


def cells(row: Row) -> list[str]:
    return [f"{row[0]:.1f}", *(f"{figure:.3f}" for figure in row[1:])]


def read_kept() -> tuple[str, dict[str, Row]]:
    """The tools that the table was kept with, and its rows."""
    first, _, _, _, *lines = KEPT.read_text().splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    return first, {name: list(map(float, figures)) for name, *figures in rows}


def verdict(row: Row, kept: Row | None, tolerance: float) -> str:
    if kept is None:
        return "NEW"
    slack = [kept[0] * tolerance, *(old * TOLERANCE + CALLS_SLACK for old in kept[1:])]
    if any(new > old + room for new, old, room in zip(row, kept, slack, strict=True)):
        return "WORSE"
    if any(new < old - room for new, old, room in zip(row, kept, slack, strict=True)):
        return "better"
    return "same"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --check", description=__doc__)
    parser.add_argument("program", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--cases", default="", metavar="REGEX", help="only those that match")
    parser.add_argument("--keep", action="store_true", help="write the counts into the table")
    parser.add_argument("--calls", action="store_true", help="also name the system calls")
    options = parser.parse_args()
    try:
        cases = [case for case in SCENARIOS if re.search(options.cases, case.name)]
    except re.error as error:
        parser.error(f"--cases: {error}")
    if not cases:
        parser.error(f"no case matches; they are: {', '.join(case.name for case in SCENARIOS)}")

    heading, kept = read_kept()
    ours = f"Counts for each operation, with {tools()}."
    if ours != heading and options.keep and options.cases:
        parser.error("the table was kept with other tools, so keep all of it or none")
    if ours != heading:
        print(f"The table was kept with other tools: instructions get {FOREIGN_TOLERANCE:.0%}.")
    tolerance = TOLERANCE if ours == heading else FOREIGN_TOLERANCE

    with scratch() as folder, ThreadPoolExecutor() as pool:
        job = options.program.resolve(), cases, folder
        traces = [pool.submit(calls, backend, *job) for backend in BACKENDS]
        counted = zip(cases, instructions(*job), *(trace.result() for trace in traces))

    lines, verdicts, measured = [], [], {}
    for case, executed, *made in counted:
        row = measured[case.name] = [executed, *(each.total() / SCENARIOS[case] for each in made)]
        old = kept.get(case.name)
        verdicts.append(verdict(row, old, tolerance))
        shown = [new if new == was else f"{new} ({was})"
                 for new, was in zip(cells(row), cells(old or row), strict=True)]
        if options.calls:
            for column, names in enumerate(made, 1):
                shown[column] += "".join(f", {name} {times / SCENARIOS[case]:.2f}"
                                         for name, times in names.most_common())
        change = f"{executed / old[0] - 1:+.1%}" if old else "-"
        lines.append([case.name, *shown, change, verdicts[-1]])
    print(markdown(["case", *COLUMNS, "change", "verdict"], lines), end="")

    if options.keep:
        kept |= measured
        rows = [[case.name, *cells(kept[case.name])] for case in SCENARIOS if case.name in kept]
        KEPT.write_text(f"{ours}\n\n{markdown(['case', *COLUMNS], rows)}")
    elif failed := sum(word.isupper() for word in verdicts):
        sys.exit(f"error: {failed} of {len(cases)} are worse than the kept counts (in brackets), "
                 "or have none. If that is meant, run ./dev bench --check --keep")
    elif "better" in verdicts:
        print("To hold the gains, run ./dev bench --check --keep")


if __name__ == "__main__":
    main()
