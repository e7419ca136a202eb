"""Finds the C and C++ blocks of a Markdown page, and makes a source file of each."""

import re
from dataclasses import dataclass
from pathlib import Path

LANGUAGES = {"c": "c", "h": "c", "cpp": "c++", "c++": "c++", "cxx": "c++", "hpp": "c++"}

FENCE = re.compile(
    r"(?:^<!-- given:(?P<given>(?:(?!-->).)*)-->\n+)?"
    r"^(?P<indent> *)(?P<fence>```+|~~~+) *(?P<label>[^\s`]*)[^\n]*\n"
    r"(?P<body>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)
HIDDEN = re.compile(r"<!--.*?-->", re.DOTALL)
LOOKS_LIKE_C = re.compile(
    r'^ *(#include *[<"]|[^`|\n]*\bsley_\w+\(.*[;{] *(/[*/].*)?$|```|~~~)', re.MULTILINE
)
# The last line of a definition that cannot stand inside a function.
DEFINITIONS = re.compile(r"(?s:.*)^(#include .*|static .*\) \{.*\}|\{\n(.*\n)*?\})\n", re.MULTILINE)

PRELUDE = "".join(
    f"#include <{header}.h>\n"
    for header in "sley/sley fcntl inttypes signal stdio stdlib string unistd".split()
)


@dataclass
class Block:
    page: Path
    line: int  # That of the first line of `text`.
    label: str
    text: str
    given: str = ""
    after: "Block | None" = None

    @property
    def place(self) -> str:
        return f"{self.page}:{self.line}"

    @property
    def is_program(self) -> bool:
        return bool(re.search(r"\bint\s+main\s*\(", self.text))

    def source(self) -> str:
        """A program as it stands. A fragment's statements go into a function."""
        if self.is_program:
            return f'#line {self.line} "{self.page}"\n{self.text}'
        found = DEFINITIONS.match(self.text)
        head = found[0] if found else ""
        line = self.line + head.count("\n")
        return (
            f'{PRELUDE}#line 1 "{self.place}, given"\n{self.given}\n'
            f'#line {self.line} "{self.page}"\n{head}ssize_t fragment(void)\n{{\n'
            f'#line {line} "{self.page}"\n{self.text[len(head):]}return 0;\n}}\n'
        )


def blank(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def read(page: Path) -> tuple[list[Block], list[str]]:
    """Return the code blocks, the console blocks that follow no program, and stray code."""
    text = page.read_text()
    blocks = [
        Block(
            page,
            text.count("\n", 0, found.start("body")) + 1,
            found["label"].lower(),
            re.sub(f"(?m)^{found['indent']}", "", found["body"]),
            found["given"] or "",
        )
        for found in FENCE.finditer(text)
    ]
    for block, after in zip(blocks, blocks[1:]):
        block.after = after
    prose = Block(page, 1, "", HIDDEN.sub(blank, FENCE.sub(blank, text)))
    faults = [
        f"{page}:{other.line + other.text.count(chr(10), 0, found.start())}: "
        "this looks like code, but is not in a closed block marked c or cpp"
        for other in [prose, *blocks]
        if other.label not in LANGUAGES and (found := LOOKS_LIKE_C.search(other.text))
    ]
    shown = [block.after for block in blocks if block.label in LANGUAGES and block.is_program]
    return [
        block
        for block in blocks
        if block.label in LANGUAGES or (block.label == "console" and block not in shown)
    ], faults


def broken_links(page: Path) -> list[str]:
    """Return a fault for each link to a file or a heading that the project lacks."""
    faults = []
    prose = FENCE.sub("", page.read_text())
    for link in re.findall(r"\]\(([^):\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            faults.append(f"{page}: the link to {link} leads nowhere")
    return faults


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
