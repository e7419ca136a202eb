"""Check that each of the given files in src/ includes only its own layer and lower ones."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["base", "sim", "os", "backend", "core", "sync", "io", "inspect"]  # lowest first
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str | None:
    parts = Path(os.path.normpath(path)).parts
    return parts[1] if len(parts) > 2 and parts[0] == "src" and parts[1] in LAYERS else None


def findings(path: Path) -> Iterator[str]:
    own = layer_of(path)
    if own is None:
        yield f"{path}: is in none of the layers ({', '.join(LAYERS)})"
        return
    higher = LAYERS[LAYERS.index(own) + 1:]
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if include := INCLUDE.match(line):
            for layer in {layer_of(folder / include[1]) for folder in (path.parent, Path("src"))}:
                if layer in higher:
                    yield f"{path}:{number}: {own} includes {include[1]} from {layer}, above it"


def main() -> int:
    found = [finding for name in sys.argv[1:] for finding in findings(Path(name))]
    for finding in found:
        print(finding, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
