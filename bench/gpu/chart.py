"""Draws the ratios that `bench.gpu.speed --json` wrote, as an SVG chart."""

import argparse
import html
import json
from pathlib import Path

LEFT, TOP, ROW, LONGEST_BAR = 190, 44, 22, 410


def ratio_of(ms: dict[str, float]) -> float:
    return min(time for who, time in ms.items() if not who.startswith("Ingot")) / ms["Ingot"]


def chart(results: Path) -> str:
    run = json.loads(results.read_text())
    cases = [case for case in run["cases"] if "Ingot" in case["ms"]]
    unit = round(LONGEST_BAR / max(1, *(ratio_of(case["ms"]) for case in cases)))
    bottom = TOP + ROW * len(cases)
    title = html.escape(f"Times as fast as the best PyTorch path: FP16, {run['card']}")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{bottom + 28}"',
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{title}</text>',
    ]
    for row, case in enumerate(cases):
        ratio, y = ratio_of(case["ms"]), TOP + ROW * row
        label = html.escape(f"{case['model']}, batch {case['batch']}")
        colour = "#2b6cb0" if ratio >= 1 else "#c05621"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{unit * ratio:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{LEFT + unit * max(ratio, 1) + 6:.0f}" y="{y + 13}">{ratio:.2f}×</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + unit}" y="{bottom + 16}" text-anchor="middle">PyTorch</text>',
        "</svg>",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    print(chart(parser.parse_args().results))
