"""A wide range of architectures with seeded weights, for finding the ones that Ingot runs badly.

Work on speed may look at `CATALOGUE`. `POOL` is for blind draws, which show whether that work
carries over to networks that nobody has looked at.
"""

import argparse
import random

from bench.models.catalogue.architecture import FORMS, Architecture
from bench.models.catalogue.diffusion import DIFFUSION
from bench.models.catalogue.named import HARD, ORDINARY
from bench.models.catalogue.pool import POOL
from bench.models.catalogue.sequences import SEQUENCES
from bench.models.catalogue.vision import VISION

CATALOGUE = [*HARD, *ORDINARY, *DIFFUSION, *SEQUENCES, *VISION]
GROUPS = {"all": CATALOGUE, "named": [*HARD, *ORDINARY], "hard": HARD, "ordinary": ORDINARY}
BY_NAME = {entry.name: entry for entry in [*CATALOGUE, *POOL]}
NAMED = {entry.name for entry in GROUPS["named"]}
DRAW_SIZE = 20


def draw(seed: int) -> list[Architecture]:
    return random.Random(seed).sample(POOL, DRAW_SIZE)


def add_options(parser: argparse.ArgumentParser, default: str) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--models",
        nargs="+",
        choices=[*GROUPS, *BY_NAME],
        default=[default],
        metavar="NAME",
        help=f"architectures, or the groups {', '.join(GROUPS)} (default: {default})",
    )
    choice.add_argument("--draw", type=int, metavar="SEED", help=f"{DRAW_SIZE} from the blind pool")
    parser.add_argument(
        "--form",
        choices=FORMS,
        default="full",
        help="shallow has few layers, and reduced has small inputs too (default: full)",
    )
    parser.add_argument(
        "--exporter", choices=["torchscript", "dynamo"], help="in place of each model's own"
    )


def chosen(args: argparse.Namespace) -> list[Architecture]:
    """Each architecture once, with the large ones first so that they do not finish last."""
    entries = [entry for name in args.models for entry in GROUPS.get(name) or [BY_NAME[name]]]
    if args.draw is not None:
        entries = draw(args.draw)
    if args.exporter:
        entries = [entry.but(exporter=args.exporter) for entry in entries]
    return sorted({entry.name: entry for entry in entries}.values(), key=lambda e: not e.is_large)
