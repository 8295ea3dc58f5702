"""Finds the kinds of step that Ingot runs badly, over a wide range of architectures.

Each model is exported, built, checked against PyTorch and timed step by step. Kinds of step are
then ranked by the time that they spend above their roofline. No peer is timed.
"""

import argparse
import collections
import sys
from pathlib import Path

from bench.harness import campaign, common, findings, roofline, trial, workers
from bench.harness.findings import Findings
from bench.models import catalogue

ROUNDS = 3
WORST_CLIFFS = 25


def kinds_table(found: Findings) -> str:
    """Every model counts alike, however long it takes."""
    by_name = collections.defaultdict(list)
    for model, breakdown in found.breakdowns.items():
        for kind in breakdown.kinds:
            by_name[kind.name].append((model, kind))

    def lost(name: str) -> float:
        return sum(kind.share_above_floor for _, kind in by_name[name]) / len(found.breakdowns)

    rows = []
    for name in sorted(by_name, key=lost, reverse=True):
        kinds = [kind for _, kind in by_name[name]]
        ms, floor = sum(kind.ms for kind in kinds), sum(kind.floor_ms for kind in kinds)
        worst, _ = max(by_name[name], key=lambda found: found[1].share_above_floor)
        counts = [sum(kind.count for kind in kinds), sum(kind.is_cliff for kind in kinds)]
        rows.append(
            [name, f"{lost(name):.1%}", f"{ms:.3f}", f"{floor:.3f}", *map(str, counts), worst]
        )
    header = ["Kind", "Mean share above floor", "ms", "Floor", "Steps", "Cliffs", "Worst in"]
    return common.markdown_table(header, rows)


def report(found: Findings, count: int) -> bool:
    """Returns whether every model ran, was right and has no cliff."""
    cliffs = [
        (model, kind)
        for model, breakdown in found.breakdowns.items()
        for kind in breakdown.kinds
        if kind.is_cliff
    ]
    cliffs.sort(key=lambda cliff: -cliff[1].share_above_floor)
    problems = found.problems()
    late = [name for name, problem in problems.items() if problem.endswith("by the deadline")]
    print(found.roofline or "There is no roofline.", found.seconds_by_phase(), end="\n\n")
    print(kinds_table(found), end="\n\n")
    limits = f"over {roofline.CLIFF_SHARE:.0%} of a model, at over {roofline.CLIFF_RATIO:g}x"
    worst = "; ".join(f"{model}: {kind}" for model, kind in cliffs[:WORST_CLIFFS])
    print(f"- Worst cliffs ({limits} the floor): {worst or 'none'}")
    for name in sorted(problems.keys() - late):
        print(f"- {name}: {problems[name][:200]}")
    if late:
        print(f"- Not done by the deadline: {' '.join(late)}")
    print(
        f"{len(found.breakdowns)} of {count} models measured, {len(problems) - len(late)} failed "
        f"or wrong, {len(cliffs)} cliffs in {len({model for model, _ in cliffs})} models"
    )
    return not problems and not cliffs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    campaign.add_options(parser, default_models="all")
    parser.add_argument(
        "--opt-level",
        type=int,
        choices=[0, 1, 2],
        default=0,
        help="0, the default, compiles few kernels and times no tactics",
    )
    parser.add_argument("--fixed", action="store_true", help="leave no size open")
    args = parser.parse_args()

    entries = catalogue.chosen(args)
    survey = campaign.Campaign(args, tunes=args.opt_level > 0)
    found = Findings(args, {**survey.setup, "opt_level": str(args.opt_level)})
    options = {"opt_level": args.opt_level, "is_dynamic": not args.fixed, "rounds": ROUNDS}
    with campaign.scratch_folder() as scratch:
        tasks = [findings.roofline_task(args)] + [
            workers.Task(entry.name, trial.ingot_task(entry.name, args, Path(scratch), **options))
            for entry in entries
        ]
        for outcome in survey.run(tasks):
            found.add(outcome)
            campaign.announce(findings.progress_line(outcome))
    print(f"\n{survey} Built at -O{args.opt_level}.")
    return 0 if report(found, len(entries)) else 1


if __name__ == "__main__":
    sys.exit(main())
