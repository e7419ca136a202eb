"""Draw each row's ratio to the best peer as a bar, in SVG."""

import math
from html import escape

from report import Line

PANELS, PANEL, LINE, TOP, MARGIN = 2, 460, 15, 84, 14
LABELS, BARS = 190, 180  # Widths within a panel. The ratio and the peer's name take the rest.
LEAST, MOST = 1 / 4, 16  # A bar beyond these is cut off, and ends in a point.
TICKS = {0.25: "¼", 0.5: "½", 1: "1", 2: "2", 4: "4", 8: "8", 16: "16"}

# It has a background of its own, since a page's colours need not follow the browser's.
STYLE = """
text { font: 11px sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .title { font-size: 15px } .title, .group { font-weight: bold }
.note { fill: #59636e } .grid { stroke: #d1d9e0 } .level { stroke: #1f2328 }
.holds { fill: #1f6fd0 } .misses { fill: #d9620b }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .note { fill: #9aa4af }
  .grid { stroke: #30363d } .level { stroke: #e6edf3 }
  .holds { fill: #58a6ff } .misses { fill: #f0883e }
}
"""


def text(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{style}">{escape(words)}</text>'


def x_of(ratio: float) -> float:
    share = math.log(min(max(ratio, LEAST), MOST) / LEAST) / math.log(MOST / LEAST)
    return LABELS + BARS * share


def bar(row: Line, y: int) -> list[str]:
    assert row.ratio
    start, end = x_of(1), x_of(row.ratio)
    end = end if abs(end - start) >= 2 else start + math.copysign(2, end - start)
    neck = end if LEAST <= row.ratio <= MOST else end - math.copysign(6, end - start)
    corners = (start, y - 9), (neck, y - 9), (end, y - 4), (neck, y + 1), (start, y + 1)
    points = " ".join(f"{across:.1f},{down}" for across, down in corners)
    missed = row.holds.startswith("NO")
    style = "misses" if missed else "holds"
    return [
        text(LABELS - 6, y, row.label, anchor="end"),
        f'<polygon class="{style}" points="{points}"/>',
        text(LABELS + BARS + 35, y, f"{row.ratio:.{2 if row.ratio < 10 else 1}f}",
             "misses group" if missed else "", "end"),
        text(LABELS + BARS + 40, y, row.best, "note"),
    ]


def panel(lines: list[Line | str]) -> list[str]:
    parts = []
    for ratio, name in TICKS.items():
        x, style = f"{x_of(ratio):.1f}", "level" if ratio == 1 else "grid"
        parts.append(text(x_of(ratio), -LINE - 2, name, "note", "middle"))
        parts.append(f'<path class="{style}" d="M{x} {2 - LINE}v{len(lines) * LINE + 2}"/>')
    for i, line in enumerate(lines):
        y = i * LINE
        parts += [text(0, y, line, "group")] if isinstance(line, str) else bar(line, y)
    return parts


def split(groups: dict[str, list[Line]]) -> list[list[Line | str]]:
    """Titles and rows in columns of about equal length. A group that is cut repeats its title."""
    full = sum(len(rows) + 1 for rows in groups.values() if rows) / PANELS
    columns: list[list[Line | str]] = [[]]
    for title, rows in groups.items():
        for row in rows:
            if len(columns[-1]) > full and len(columns) < PANELS:
                columns.append([])
            if title not in columns[-1]:
                columns[-1].append(title)
            columns[-1].append(row)
    return columns


def chart(groups: dict[str, list[Line]]) -> str:
    """Rows with no peer are left out."""
    raced = {title: [row for row in rows if row.ratio] for title, rows in groups.items()}
    columns = split(raced)
    each = max(map(len, columns))
    width, height = PANELS * (PANEL + MARGIN) + MARGIN, TOP + each * LINE
    title = "How many times better sley is than the best peer"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}"><title>{title}</title><style>{STYLE}</style>',
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
        text(MARGIN, 26, title, "title"),
        text(MARGIN, 44, "Log scale. Left of 1, sley loses.", "note"),
    ]
    legend = (220, "holds", "target holds"), (330, "misses", "target missed on either back end")
    for x, style, meaning in legend:
        parts.append(f'<rect class="{style}" x="{x}" y="35" width="10" height="10"/>')
        parts.append(text(x + 15, 44, meaning, "note"))
    for i, lines in enumerate(columns):
        x = MARGIN + i * (PANEL + MARGIN)
        parts += [f'<g transform="translate({x} {TOP})">', *panel(lines), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
