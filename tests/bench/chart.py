"""The bar chart of the performance page."""

import math
from xml.sax.saxutils import escape

LABELS, BARS, ROW, TOP = 210, 520, 24, 58
COLOURS = ("#2563eb", "#f59e0b")


def draw(ratios, title):
    """`ratios` is {row: {series: speed ratio}}. The scale is logarithmic, from 0.5x."""
    doublings = math.ceil(math.log2(max(max(row.values()) for row in ratios.values()))) + 1
    colours = dict(zip(next(iter(ratios.values())), COLOURS, strict=False))
    height = TOP + ROW * len(ratios) + 28

    def width(ratio):
        return max(math.log2(ratio) + 1, 0) / doublings * BARS

    parts = [f'<text x="12" y="22" font-size="14" font-weight="bold">{escape(title)}</text>']
    for i, (series, colour) in enumerate(colours.items()):
        parts.append(f'<rect x="{LABELS + 90 * i}" y="34" width="10" height="10" fill="{colour}"/>')
        parts.append(f'<text x="{LABELS + 90 * i + 14}" y="43">{series}</text>')
    for ratio in (2**power for power in range(doublings)):
        x, stroke = LABELS + width(ratio), "#111" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{height - 26}" stroke="{stroke}"/>')
        parts.append(f'<text x="{x:.0f}" y="{height - 10}" text-anchor="middle">{ratio}x</text>')
    for row, (name, bars) in enumerate(ratios.items()):
        y = TOP + ROW * row
        parts.append(f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
        for i, (series, ratio) in enumerate(bars.items()):
            top, length = y + 10 * i, round(width(ratio))
            parts.append(
                f'<rect x="{LABELS}" y="{top}" width="{length}" height="9" '
                f'fill="{colours[series]}"/>'
                f'<text x="{LABELS + length + 4}" y="{top + 8}" font-size="9">{ratio:.1f}</text>'
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + 40}" height="{height}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
