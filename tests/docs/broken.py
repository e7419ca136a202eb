"""Pages that the check must refuse, each with words that its refusal must have."""


def block(label: str, text: str) -> str:
    return f"```{label}\n{text}\n```\n\n"


def program(status: int) -> str:
    return block("c", f'#include <stdio.h>\nint main(void) {{ puts("yes"); return {status}; }}')


BROKEN_PAGES = [
    ("broken.md:2:", block("c", "sley_await(sley_nap(1));")),
    ("unused-result", block("c", "sley_sleep(1);")),
    ("refuses", "<!-- given: int s; -->\n" + block("c", "sley_stream_close(s);")),
    ("refuses", block("cpp", "int *p = malloc(1);")),
    ("instead of", program(0) + block("text", "no")),
    ("status 3", program(3) + block("text", "yes")),
    ("next block", program(0)),
    ("next block", program(0) + block("console", "$ true")),
    ("instead of", block("console", "$ echo a\nb")),
    ("never stopped", program(0) + block("console", "$ ./server &\nyes")),
    ("has answered", program(0) + block("console", "$ ./server &\nyes\n$ kill %1")),
    ("instead of", program(0) + block("console", "$ ./server &\nyes\n$ echo a\nb\n$ kill %1")),
    ("looks like code", block("text", "sley_await(op);")),
    ("looks like code", block("", "#include <sley/sley.h>")),
    ("looks like code", "Indented:\n\n    sley_await(op);\n"),
    ("looks like code", "```c\nint never_closed;\n"),
    ("leads nowhere", "[a](missing.md)\n"),
    ("leads nowhere", "# One\n[a](#two)\n"),
]
