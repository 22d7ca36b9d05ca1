"""Draws performance.svg from the first table of performance.md."""

import re
from pathlib import Path

PAGE = Path(__file__).with_name("performance.md")
CHART = PAGE.with_suffix(".svg")
ROW = re.compile(r"^\| `(\w+)` \|.*\| ([\d.]+) s, \d+ MB \| ([\d.]+) s, \d+ MB \| ([\d.]+) \|$", re.MULTILINE)
OURS, THEIRS = "#1f6feb", "#9aa4b1"
LEFT, TOP, LONGEST_BAR, BAR, GROUP = 110, 64, 480, 15, 44


def bar(y, seconds, scale, colour, note):
    width = seconds * scale
    return (
        f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'
        f'<text x="{LEFT + width + 6:.1f}" y="{y + 12}">{seconds:.1f} s{note}</text>'
    )


def render():
    rows = [(name, float(ours), float(theirs), ratio) for name, ours, theirs, ratio in ROW.findall(PAGE.read_text())]
    scale, height = LONGEST_BAR / max(theirs for _, _, theirs, _ in rows), TOP + GROUP * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" style="font: 13px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-size="15" font-weight="bold">CPU seconds of one crawl (shorter is better)</text>',
    ]
    for x, name, colour in ((LEFT, "crawlframe", OURS), (LEFT + 110, "Scrapy", THEIRS)):
        parts.append(
            f'<rect x="{x}" y="37" width="12" height="12" fill="{colour}"/><text x="{x + 18}" y="48">{name}</text>'
        )
    for number, (name, ours, theirs, ratio) in enumerate(rows):
        y = TOP + GROUP * number
        parts.append(f'<text x="{LEFT - 8}" y="{y + 20}" text-anchor="end">{name}</text>')
        parts += bar(y, ours, scale, OURS, f" ({ratio}× as fast)"), bar(y + BAR + 1, theirs, scale, THEIRS, "")
    return "\n".join([*parts, "</svg>", ""])


if __name__ == "__main__":
    CHART.write_text(render(), encoding="utf-8")
