"""Fails unless every op constructor has a row in this folder and a test names every function."""
import argparse
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
DECLARATION = re.compile(r"\bSLEY_API\b([^;#]*?)\b(sley_\w+)\s*\(")
ROW = re.compile(r"\bROWS?\(\s*(sley_\w+)")


def code_of(paths: list[Path]) -> str:
    return "\n".join(COMMENT_OR_STRING.sub(" ", path.read_text()) for path in paths)


def files(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in ROOT.glob(pattern))


def gaps_in(headers: list[Path]) -> list[str]:
    declared = DECLARATION.findall(code_of(headers))
    if not declared:
        return ["no declaration was found"]
    table = code_of(files("tests/cancel/*.[ch]"))
    rows = set(ROW.findall(table)) & set(re.findall(r"\b(sley_\w+)\(", table))
    tests = files("tests/**/*.[ch]", "tests/**/*.cpp", "ext/*/tests/*.[ch]")
    named = set(re.findall(r"\bsley_\w+", code_of(tests)))
    gaps = []
    for result, name in declared:
        if re.search(r"\bsley_op\s*\*\s*$", result) and name not in rows:
            gaps.append(f"{name} makes an op, but no row in tests/cancel cancels it")
        elif name not in named:
            gaps.append(f"{name} is exported, but no test names it")
    return gaps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expect-gaps", type=Path, metavar="HEADER",
                        help="check the check: each declaration there must be reported")
    header = parser.parse_args().expect_gaps
    gaps = gaps_in([header] if header else files("include/sley/*.h", "ext/*/include/sley/*.h"))
    print("\n".join(gaps))
    expected = code_of([header]).count("SLEY_API") if header else 0
    return int(len(gaps) != expected)


if __name__ == "__main__":
    sys.exit(main())
