"""Races Ingot against its peers on architectures of the catalogue, or on a blind draw.

On a GPU the peers are PyTorch eager and torch.compile, in FP16 as CUDA graphs. On the CPU they are
ONNX Runtime and OpenVINO, in FP32. Shapes are fixed, Ingot builds at -O1, and outputs are checked.
"""

import argparse
import functools
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.cpu import speed as cpu_speed
from bench.gpu import pytorch_side
from bench.harness import campaign, checks, common, contest, findings, trial
from bench.harness.findings import Findings
from bench.harness.trial import INGOT, Measurement, Trial
from bench.harness.workers import Access, Link, Task
from bench.models import catalogue
from bench.models.catalogue.architecture import Architecture

ROUNDS = 5
# The geometric mean and the worst ratio: for the named models on a GPU, and for any others.
NAMED_TARGETS = (1.7, 1.1)
OTHER_TARGETS = (1.3, 1.0)


def race_on_cpu(
    name: str, args: argparse.Namespace, scratch: Path, link: Link
) -> tuple[contest.Result, list[str]]:
    """One process holds all the contenders, so that they can take turns."""
    one = Trial(link, catalogue.BY_NAME[name], args)
    with one.exported(scratch, is_dynamic=False) as path:
        link.phase("running PyTorch")
        reference = checks.Reference(one.expected_outputs())
        link.phase("racing")
        with link.turn(Access.ALONE):
            cpu_speed.compete(one.result, path, one.inputs, reference, args.threads, ROUNDS)
    return one.result, []


def peers_task_name(model: str) -> str:
    return f"{model}, peers"


def tasks_for(
    entries: Sequence[Architecture], args: argparse.Namespace, scratch: Path
) -> list[Task]:
    """On a GPU the two sides have a process each, since both take long to compile."""
    tasks = [findings.roofline_task(args)] if args.device == "cuda" else []
    for name in [entry.name for entry in entries]:
        if args.device == "cpu":
            both = functools.partial(race_on_cpu, name, args, scratch)
            tasks.append(Task(peers_task_name(name), both))
        else:
            peers = functools.partial(pytorch_side.measure, name, args, ROUNDS)
            ours = trial.ingot_task(
                name, args, scratch, opt_level=1, is_dynamic=False, rounds=ROUNDS
            )
            tasks += [Task(peers_task_name(name), peers), Task(name, ours)]
    return tasks


def result_of(name: str, found: Findings, peers: Sequence[str]) -> tuple[contest.Result, list[str]]:
    """Joins the two sides. A wrong answer has no time."""
    theirs = found.outcomes[peers_task_name(name)]
    result, remarks = theirs.value or (contest.Result(name, 0), [])
    if theirs.problem:
        result.problems = dict.fromkeys(peers, "FAILED")
    if ours := found.outcomes.get(name):
        if isinstance(ours.value, Measurement) and ours.value.verdict.passed:
            result.ms[INGOT] = ours.value.ms
        else:
            result.problems[INGOT] = "FAILED" if ours.problem else "WRONG"
    return result, remarks


def report(entries: Sequence[Architecture], found: Findings, args: argparse.Namespace) -> bool:
    """Prints the table and returns whether the targets are met."""
    peers = args.peers if args.device == "cuda" else list(cpu_speed.PEERS)
    rows, ratios = [], []
    notes = [f"{name}: {problem}" for name, problem in found.problems().items()]
    for entry in sorted(entries, key=lambda entry: entry.name):
        result, remarks = result_of(entry.name, found, peers)
        ratios.append(result.ratio(INGOT, peers))
        breakdown = found.breakdowns.get(entry.name)
        rows.append(
            [entry.name, *map(result.cell, [INGOT, *peers]), contest.format_ratio(ratios[-1])]
            + [", ".join(map(str, breakdown.kinds[:2])) if breakdown else ""]
        )
        remarks += [f"{who} {why}" for who, why in result.problems.items() if ":" in why]
        notes += [f"{entry.name}: {remark}" for remark in remarks]
    header = ["Model", INGOT, *peers, "Ratio", "Most time above the floor"]
    print(f"Median ms. {found.seconds_by_phase()}\n")
    print(common.markdown_table(header, rows), end="\n\n")
    for note in notes:
        print(f"- {note[:180]}")

    is_named = args.device == "cuda" and all(e.name in catalogue.NAMED for e in entries)
    mean_target, worst_target = NAMED_TARGETS if is_named else OTHER_TARGETS
    known = [ratio for ratio in ratios if ratio is not None]
    if 0 < len(known) < len(ratios):
        mean = statistics.geometric_mean(known)
        print(f"- Only {len(known)} of {len(ratios)} have a ratio; their mean is {mean:.2f}x")
    met = contest.meets("Worst model", min(ratios, key=lambda r: r or 0.0), worst_target)
    return contest.meets("Geometric mean", contest.geometric_mean(ratios), mean_target) and met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    campaign.add_options(parser, default_models="named")
    parser.add_argument(
        "--no-compile",
        dest="peers",
        action="store_const",
        const=["eager"],
        default=pytorch_side.PEERS,
        help="leave torch.compile out, for a quick look",
    )
    args = parser.parse_args()

    entries = catalogue.chosen(args)
    preloaded = pytorch_side.PRELOADED if args.device == "cuda" else []
    race = campaign.Campaign(args, tunes=True, preloaded=preloaded)
    found = Findings(args, race.setup)
    with campaign.scratch_folder() as scratch:
        for outcome in race.run(tasks_for(entries, args, Path(scratch))):
            found.add(outcome)
            campaign.announce(findings.progress_line(outcome))
    print(f"\n{race}")
    return 0 if report(entries, found, args) else 1


if __name__ == "__main__":
    sys.exit(main())
