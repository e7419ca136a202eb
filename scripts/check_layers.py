"""Check the given files of src/: what each includes, and that only platforms know the system."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. The folders on one line are one layer.
LAYERS = [
    ["base"],
    ["platform/host", "platform/linux/host", "platform/windows/host"],
    ["memory"],
    ["platform"],
    ["core"],
    ["sync"],
    ["io"],
    ["inspect"],
    ["simulation"],
]
# Each of these is private: only files inside it, and the paths named here, include from it.
PLATFORMS = {
    "platform/linux": ["platform/host/types.h"],
    "platform/windows": ["platform/host/types.h"],
    "platform/sim": ["simulation"],
}
ISO_C = set("""assert ctype errno fenv float inttypes limits locale math setjmp signal
    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string time
    uchar wchar""".split())
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')
SIMULATION_TEST = re.compile(r"\bsley__(simulated|sim_\w+)\b")


def is_in(path: str, *folders: str) -> bool:
    return any(path == folder or path.startswith(folder + "/") for folder in folders)


def layer_of(path: str) -> int | None:
    return next((rank for rank, folders in enumerate(LAYERS) if is_in(path, *folders)), None)


def fault_of_include(path: str, own: int, quote: str, header: str) -> str | None:
    if quote == "<":
        portable = header.startswith("sley/") or header.removesuffix(".h") in ISO_C
        return None if portable or is_in(path, *PLATFORMS) else "is a header of the system"
    layer = layer_of(header)
    if layer is None:
        return "is not named from src/"
    if layer > own:
        return "is in a higher layer"
    for platform, users in PLATFORMS.items():
        if is_in(header, platform) and not is_in(path, platform, *users):
            return f"is private to {platform}"
    return None


def findings(file: Path) -> Iterator[str]:
    path = file.resolve().relative_to(Path("src").resolve()).as_posix()
    own = layer_of(path)
    if own is None:
        yield f"{file}: is in none of the layers"
        return
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if include := INCLUDE.match(line):
            if fault := fault_of_include(path, own, include[1], include[2]):
                yield f"{file}:{number}: {include[2]} {fault}"
        elif SIMULATION_TEST.search(line) and not is_in(path, "platform/sim", "simulation"):
            yield f"{file}:{number}: only the simulation may ask about the simulation"


def main() -> int:
    found = [finding for name in sys.argv[1:] for finding in findings(Path(name))]
    for finding in found:
        print(finding, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
