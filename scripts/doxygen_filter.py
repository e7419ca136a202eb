#!/usr/bin/env python3
"""Print a public header as Doxygen is to read it, so that the headers need no markup.

Lines keep their numbers, and so Doxygen's warnings point at the header itself.
"""

import re
import sys
from pathlib import Path

INSIDE = r"(?:[^*]|\*(?!/))*"  # of a comment
COMMENT = re.compile(rf"/\*{INSIDE}\*/")
OPENING = re.compile(rf"\A/\* ({INSIDE})\*/")
CONTRACT = re.compile(r"(\n *\* |/\*\* )(Yields|Returns|Cancel|Thread|Borrows): +")
CONTINUATION = re.compile(r"^( *\*) {2,}", re.M)
TRAILING = re.compile(r"^( +[^ /*].*[;,] +)/\* ", re.M)
# A note on many declarations stands alone between blank lines. A mere heading has no full stop.
NOTE = re.compile(rf"(?<=\n\n)/\* (?:---- )?({INSIDE}\.)(?: ----)? \*/(?=\n\n)")
# Calls or macros with no blank line between them share a comment, as do the fields of one line.
CALLS = re.compile(rf"^/\*\*({INSIDE})\*/\n((?:(?:SLEY_API|#define| ).*\n)+)", re.M)
FIELDS = re.compile(rf"/\*\* ({INSIDE})\*/\n( +[^(\n]+;)$", re.M)
FIELDS_FIRST = re.compile(r"^( +[^(\n/]+;) +/\*\*< (.*)\*/$", re.M)
RESERVED = re.compile(r"\b(reserved|opaque)\[\w+\];$", re.M)
MEANING = {"reserved": "Leave it zeroed.", "opaque": "For sley alone."}


def on_one_line(comment: str) -> str:
    return re.sub(r"\n *\*?", r" \\ilinebr ", comment)


def marked_up(comment: re.Match[str]) -> str:
    text = re.sub(r"@|::|#", r"\\\g<0>", comment[0]).replace("`.`", '"."').replace("`..`", '".."')
    return CONTRACT.sub(r"\1@contract{\2} ", CONTINUATION.sub(r"\1 ", text))


def share_among_calls(run: re.Match[str]) -> str:
    copy = f"/** {on_one_line(run[1])} */ "
    calls = re.sub(r"\n(?=SLEY_API|#define)", lambda _: "\n" + copy, run[2])
    return f"/**{run[1]}*/\n{calls}"


def share_among_fields(comment: str, fields: str) -> str:
    return fields.replace(",", f", /** {on_one_line(comment)} */")


def filtered(text: str, name: str) -> str:
    text = COMMENT.sub(marked_up, text)
    text = TRAILING.sub(r"\1/**< ", text)
    text = RESERVED.sub(lambda field: f"{field[0]} /**< {MEANING[field[1]]} */", text)
    text = CALLS.sub(share_among_calls, text)
    text = FIELDS.sub(lambda m: f"/** {m[1]}*/\n{share_among_fields(m[1], m[2])}", text)
    text = FIELDS_FIRST.sub(lambda m: f"/** {m[2]}*/{share_among_fields(m[2], m[1])}", text)
    notes = "".join(on_one_line(f"\n\n{note}") for note in NOTE.findall(text))
    path = Path(name)
    words = ["sley", *["cpp"] * (path.suffix == ".hpp"), *[path.stem] * (path.stem != "sley")]
    topic = "-".join(words)
    group = f"/** @file */ /** @defgroup {topic} sley/{name} \\ilinebr "
    return OPENING.sub(lambda m: f"{group}{m[1]}{notes} @{{ */", text) + "/** @} */\n"


def main() -> None:
    header = Path(sys.argv[1])
    sys.stdout.write(filtered(header.read_text(), header.as_posix().rpartition("/sley/")[2]))


if __name__ == "__main__":
    main()
