"""Checks the manual against a build: run.py BUILD_DIR [PAGE...]

It installs the build, compiles every C and C++ block, runs those that have a main, replays every
console block, and follows the links.
With no PAGE it takes every Markdown file, and also proves that it refuses broken pages.
docs/developing.md says how to write a block.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pages
import session
from broken import BROKEN_PAGES

ROOT = Path(__file__).resolve().parents[2]
COMPILERS = {"c": ("clang", "gcc"), "c++": ("clang++", "g++")}
STANDARDS = {"c": "-std=c11", "c++": "-std=c++20"}
STRICT = "-O1 -Wall -Wextra -Wconversion -Werror".split()
# A fragment may leave the use of what it defines to the reader, and show sley's own code.
FOR_FRAGMENTS = ["-c", "-D_GNU_SOURCE", f"-I{ROOT}/src"] + [
    f"-Wno-unused-{kind}" for kind in ("parameter", "function", "variable", "but-set-variable")
]


def pkg_config(*words: str) -> list[str]:
    return shlex.split(subprocess.check_output(["pkg-config", *words], text=True))


class Checker:
    def __init__(self, build: Path, work: Path) -> None:
        self.work = work
        self.examples = build.resolve() / "examples"
        prefix = work / "prefix"
        subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True,
                       stdout=subprocess.DEVNULL)
        modules = sorted(prefix.rglob("sley*.pc"))
        folder = modules[0].parent
        os.environ["PKG_CONFIG_PATH"] = f"{folder}:{os.environ.get('PKG_CONFIG_PATH', '')}"
        names = [module.stem for module in modules]
        self.for_programs = [
            "-Wl,--as-needed", f"-Wl,-rpath,{folder.parent}",
            *pkg_config("--cflags", "--libs", *names, "libarchive"),
        ]
        others = pkg_config("--cflags-only-I", "glib-2.0", "libuv", "libcurl")
        self.for_fragments = FOR_FRAGMENTS + pkg_config("--cflags", *names)
        self.for_fragments += [f"-isystem{flag[2:]}" for flag in others]

    def check_block(self, block: pages.Block) -> list[str]:
        folder = Path(tempfile.mkdtemp(dir=self.work))
        try:
            if block.label == "console":
                (folder / "examples").symlink_to(self.examples)
                session.replay(block.text, folder, "")
            else:
                self.compile(block, folder)
                if block.is_program:
                    run_program(block.after, folder)
        except session.Mismatch as mismatch:
            return [f"{block.place}: {mismatch}"]
        return []

    def compile(self, block: pages.Block, folder: Path) -> None:
        language = pages.LANGUAGES[block.label]
        flags = self.for_programs if block.is_program else self.for_fragments
        for compiler in COMPILERS[language]:
            command = [compiler, STANDARDS[language], *STRICT, "-x", language, "-", *flags]
            result = subprocess.run([*command, "-o", str(folder / "program")], text=True,
                                    input=block.source(), capture_output=True)
            if result.returncode != 0:
                raise session.Mismatch(f"{compiler} refuses this block:\n{result.stderr}")

    def check_page(self, page: Path) -> list[str]:
        blocks, faults = pages.read(page)
        faults += pages.broken_links(page)
        return faults + [fault for block in blocks for fault in self.check_block(block)]

    def check_refusal(self, words: str, text: str) -> list[str]:
        page = Path(tempfile.mkdtemp(dir=self.work), "broken.md")
        page.write_text(text)
        faults = self.check_page(page)
        if any(words in fault for fault in faults):
            return []
        return [f"this page should be refused with '{words}', but got {faults}:\n{text}"]


def run_program(shown: pages.Block | None, folder: Path) -> None:
    if shown and shown.label == "text":
        steps = f"$ ./program\n{shown.text}"
    elif shown and shown.label == "console" and (
        named := re.search(r"(?m)^\$(?: .*)? \./(\w+)", shown.text)
    ):
        steps = shown.text
        (folder / "program").rename(folder / named[1])
    else:
        raise session.Mismatch(
            "the next block must show this program's output (text), or run it as ./NAME (console)"
        )
    for backend in ("", "epoll"):
        session.replay(steps, folder, backend)


def all_pages() -> list[Path]:
    found = []
    for folder, below, names in os.walk(ROOT):
        below[:] = [name for name in below if name not in (".git", "build")]
        found += [Path(os.path.relpath(folder), name) for name in names if name.endswith(".md")]
    return sorted(found)


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    chosen = [Path(name) for name in sys.argv[2:]]
    listed = chosen or all_pages()
    with tempfile.TemporaryDirectory(prefix="sley-") as work:
        checker = Checker(Path(sys.argv[1]), Path(work))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
            checks = [pool.submit(checker.check_page, page) for page in listed]
            if not chosen:
                checks += [pool.submit(checker.check_refusal, *case) for case in BROKEN_PAGES]
            faults = [fault for check in checks for fault in check.result()]
    blocks = [block for page in listed for block in pages.read(page)[0]]
    programs = sum(block.is_program for block in blocks)
    print(*faults, sep="\n", end="\n" if faults else "")
    print(f"{len(listed)} pages, {len(blocks)} blocks, {programs} programs: {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
