"""Write each server of the tutorial to FOLDER/NAME.c: tutorial.py PAGE FOLDER NAME..."""

import re
import sys
from pathlib import Path

import pages  # From tests/docs.

# A server is a program that the session after it starts in the background.
STARTED = re.compile(r"^\$ \./(\w+) .*&$", re.MULTILINE)


def main() -> int:
    page, folder, *names = sys.argv[1:]
    servers = {
        started[1]: block
        for block in pages.read(Path(page))[0]
        if block.is_program and block.after and (started := STARTED.search(block.after.text))
    }
    if sorted(servers) != sorted(names):
        print(f"{page} has the servers {sorted(servers)}, but the tests know {names}")
        return 1
    for name, block in servers.items():
        (Path(folder) / f"{name}.c").write_text(block.source())
    return 0


if __name__ == "__main__":
    sys.exit(main())
