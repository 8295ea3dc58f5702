"""Draws the ratios that `bench.gpu.speed --json` wrote, as an SVG chart."""

import argparse
import html
import json
from pathlib import Path

LEFT, TOP, ROW, UNIT = 190, 44, 22, 150


def chart(results: Path) -> str:
    run = json.loads(results.read_text())
    cases = [case for case in run["cases"] if "Ingot" in case["ms"]]
    bottom = TOP + ROW * len(cases)
    title = html.escape(f"Times as fast as the best PyTorch path: FP16, {run['card']}")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{bottom + 28}"',
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{title}</text>',
    ]
    for row, case in enumerate(cases):
        peers = [ms for who, ms in case["ms"].items() if not who.startswith("Ingot")]
        ratio, y = min(peers) / case["ms"]["Ingot"], TOP + ROW * row
        label = html.escape(f"{case['model']}, batch {case['batch']}")
        colour = "#2b6cb0" if ratio >= 1 else "#c05621"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{UNIT * ratio:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{LEFT + UNIT * max(ratio, 1) + 6:.0f}" y="{y + 13}">{ratio:.2f}×</text>',
        ]
    parts += [
        f'<path d="M{LEFT + UNIT} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 16}" text-anchor="middle">PyTorch</text>',
        "</svg>",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    print(chart(parser.parse_args().results))
