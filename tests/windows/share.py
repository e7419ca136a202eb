"""Prints how many of the project's test cases passed under Wine: share.py BUILD_DIR CMOCKA_HEADERS

The cases are counted in the sources, so those of programs that are not built for Windows count too.
Those that passed are counted in CTest's log of its last run, once each. A skipped case has not
passed. It fails if the share is too small, or if left_out.txt does not account for the rest.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

LEAST_PERCENT = 80
ROOT = Path(__file__).resolve().parents[2]
LEFT_OUT = ROOT / "tests/windows/left_out.txt"
TABLE = re.compile(r"struct (?:CMUnitTest tests|row rows|scenario scenarios)\[\] = \{")
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'|[{}]')


def files(*patterns):
    folders = [ROOT / "tests", *ROOT.glob("ext/*/tests")]
    return sorted(path for folder in folders for each in patterns for path in folder.rglob(each))


def make_empty_headers(folder):
    """Stands in for the system's headers, so that a test's macros expand on any machine."""
    for path in [*ROOT.glob("include/**/*.h*"), *ROOT.glob("src/**/*.h"), *ROOT.glob("ext/**/*.h"),
                 *files("*.[ch]", "*.cpp")]:
        for name in re.findall(r"#\s*include <(.+?)>", path.read_text()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch()


def count_conformance(text):
    """For a program that runs the stream conformance suite, or only the cases that it names."""
    suite = "".join(path.read_text() for path in ROOT.glob("tests/support/conformance/*.c"))
    names = re.findall(r"cmocka_unit_test\(\s*(\w+)\)", suite)
    return sum(f'"{name}"' in text for name in names) or len(names)


def count_in_table(source, options):
    text = subprocess.check_output(["clang", "-E", "-P", "-w", *options, source], text=True)
    table = TABLE.search(text)
    if not table:
        return count_conformance(text)
    depth = count = 0
    for token in TOKEN.findall(text, table.end()):
        count += token == "{" and depth == 0
        depth += (token == "{") - (token == "}")
        if depth < 0:
            break
    return count


def program_of(source):
    if source.name.endswith("_rows.c"):
        return f"cancel_{source.stem.removesuffix('_rows')}_test"
    return ("fail_" if source.parent.name == "fail" else "") + source.stem


def count_cases(cmocka):
    cases = Counter()
    with tempfile.TemporaryDirectory() as empty:
        make_empty_headers(Path(empty))
        folders = [ROOT / name for name in "tests tests/support/linux include src ext".split()]
        folders += ROOT.glob("ext/*/include")
        options = ["-nostdinc", *(f"-I{folder}" for folder in [*folders, cmocka, empty])]
        for source in files("*_test.c", "*_test.cpp", "*_rows.c"):
            cases[program_of(source)] += count_in_table(source, options)
    for script in files("*_test.py"):
        cases[script.name] += len(re.findall(r"^\s*def test_", script.read_text(), re.M)) or 1
    return cases


def read_runs(log):
    """Gives the program and the output of each run."""
    for run in re.split(r"^\d+/\d+ Testing: ", log, flags=re.M)[1:]:
        program = re.search(r'^Command: .*/(\w+_test)(?:\.exe|(\.py))"', run, re.M)
        if program:
            yield program[1] + (program[2] or ""), run


def count_outcomes(log, cases):
    """Gives by program how many cases passed, and how many left_out.txt has a reason for."""
    passed, excused = Counter(), Counter()
    for name, run in read_runs(log):
        if name.endswith(".py"):
            left_out = run.count("left out: ")
            skipped = sum(map(int, re.findall(r"skipped=(\d+)\)", run)))
            count = cases[name] - skipped if "\nTest Passed." in run else 0
        else:
            left_out = run.count("/windows/left_out.txt")
            count = run.count("[       OK ]")
        passed[name] = max(passed[name], min(count, cases[name]))
        excused[name] = max(excused[name], left_out)
    for name in re.findall(r"^(\S+) \* ", LEFT_OUT.read_text(), re.M):
        excused[name] = cases[name]
    return passed, excused


def listing(counts):
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


def main():
    build, cmocka = sys.argv[1:]
    cases = count_cases(cmocka)
    log = Path(build, "Testing/Temporary/LastTest.log").read_text(errors="replace")
    passed, excused = count_outcomes(log, cases)
    percent = 100 * passed.total() / cases.total()
    print(f"cases that did not pass, by program: {listing(cases - passed)}")
    print(f"{passed.total()} of the project's {cases.total()} test cases passed under Wine: "
          f"{percent:.1f}%", flush=True)
    unexplained = cases - passed - excused
    if unexplained:
        sys.exit(f"cases that did not pass, and have no reason in {LEFT_OUT}: "
                 f"{listing(unexplained)}")
    if percent < LEAST_PERCENT:
        sys.exit(f"at least {LEAST_PERCENT}% must pass")


if __name__ == "__main__":
    main()
