"""Prints one table of the results in the build folders given, and fails if any test did."""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Row:
    """What one back end did in one configuration."""

    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add(self, program: str, status: str, output: str) -> None:
        reasons = re.findall(r"^(?:skipped: |left out: .* (?=needs a real|see ))(.*)", output, re.M)
        self.passed += len(set(re.findall(r"^\[       OK \] (.*)", output, re.M)))
        if status == "disabled":
            self.notes.append(f"{program} is left out: its library is missing")
        elif status == "notrun" and reasons:
            self.skipped[f"whole programs: {reasons[-1]}"] += 1
        else:
            self.skipped.update(reasons)
            silent = len(set(re.findall(r"^\[  SKIPPED \] (\D.*)", output, re.M)))
            silent -= len(re.findall(r"^skipped: ", output, re.M))
            self.skipped += Counter({"no reason given": silent})
            if status != "run":
                cases = dict.fromkeys(re.findall(r"^\[ +(?:FAILED|ERROR) +\] ([a-z].*)",
                                                 output, re.M))
                self.failed += [f"{program}: {case}" for case in cases] or [program]

    def remarks(self) -> list[str]:
        return [*(f"FAILED {name}" for name in self.failed),
                *(f"{count} skipped, {why}" for why, count in self.skipped.items()),
                *dict.fromkeys(self.notes)]


def read(folder: Path) -> dict[str, Row]:
    if (folder / "skipped").exists():
        return {"-": Row(skipped=Counter([(folder / "skipped").read_text().strip()]))}
    if not (folder / "results.xml").exists():
        return {"-": Row(failed=["before the tests ended; see the output above"])}
    rows: dict[str, Row] = defaultdict(Row)
    for test in ElementTree.parse(folder / "results.xml").iter("testcase"):
        program, _, variant = test.attrib["name"].partition(".")
        rows[variant.partition(".")[0] or "sim"].add(
            program, test.attrib["status"], test.findtext("system-out", ""))
    if not rows:
        return {"-": Row(failed=["to find any test"])}
    configured = (folder / "configured").read_text()
    list(rows.values())[-1].notes += re.findall(r"^(?:-- )?(.* left out: .*)", configured, re.M)
    return rows


def main(folders: list[Path]) -> bool:
    line = "{:<14}{:<10}{:>7}{:>8}{:>9}  {}".format
    print(line("configuration", "back end", "passed", "failed", "skipped", "remarks"))
    failed = False
    for folder in folders:
        for backend, row in read(folder).items():
            first, *rest = row.remarks() or [""]
            print(line(folder.name.removeprefix("matrix-"), backend, row.passed, len(row.failed),
                       sum(row.skipped.values()), first).rstrip())
            for remark in rest:
                print(line(*[""] * 5, remark))
            failed |= bool(row.failed)
    return failed


if __name__ == "__main__":
    sys.exit(main([Path(folder) for folder in sys.argv[1:]]))
