"""Times the kernels for older GPUs on a newer one, beside its own, in FP16 without vendor kernels.

Each older architecture is compiled to PTX and held to its own instructions and shared memory. This
shows that its kernels are right, and how good they are. It does not show an older card's speed.
"""

import argparse
import functools
import os
import statistics
import sys
from pathlib import Path

import torch

from bench.gpu import generate
from bench.harness import campaign, common, contest, findings
from bench.harness.trial import Measurement, Trial
from bench.harness.workers import Access, Link, Task
from bench.models import catalogue, llama
from bench.models.catalogue.libraries import from_torchvision, text_encoder

OWN = "own"
# The most that each may take, over the time of the GPU's own kernels.
TARGETS = {"sm_80": 1.6, "sm_75": 2.5}
DECODING = "llama_token"
DECODER = llama.Shape(layers=4, width=2048, inner=8192, words=32000)

CLASSICS = [
    from_torchvision("resnet18", 1),
    *[
        entry.but(name=f"{entry.name}_{batch}", shallow={})
        for batch in (1, 64)
        for entry in (
            from_torchvision("resnet50", batch),
            from_torchvision("mobilenet_v2", batch),
            from_torchvision("vit_b_16", batch),
            text_encoder("bert", "BertModel", batch, 128),
        )
    ],
]
# These run in their shallow form, which has few layers of the real widths.
RECENT = [catalogue.BY_NAME[name] for name in ("sd_unet", "llama", "whisper_encoder", "dinov2_b")]
ENTRIES = {entry.name: entry for entry in [*RECENT, *CLASSICS]}


def time_decoding(link: Link) -> float:
    torch.set_grad_enabled(False)
    with link.turn(Access.SHARED):
        model = llama.Llama(DECODER, "cuda")
    link.phase("building")
    generator = generate.build_generator(model, has_4_bits=False, opt_level=0)
    prompt = generate.prompt_of(model, 128)
    with link.turn(Access.ALONE):
        generate.check_tokens(model, generator, prompt)
        return statistics.median(generate.time_tokens(generator, prompt)[0] for _ in range(5))


def measure(
    name: str, arch: str, args: argparse.Namespace, scratch: Path, link: Link
) -> Measurement | float:
    if arch != OWN:
        os.environ["INGOT_CUDA_PTX_ARCH"] = arch
    if name == DECODING:
        return time_decoding(link)
    trial = Trial(link, ENTRIES[name], args, vendor_kernels=False)
    (scratch / arch).mkdir(exist_ok=True)
    return trial.measure_ingot(scratch / arch, args.opt_level, is_dynamic=False, rounds=3)


def report(names: list[str], archs: list[str], found: findings.Findings) -> bool:
    problems = found.problems()
    results = [contest.Result(name, 0) for name in names]
    for result in results:
        for arch in archs:
            task = f"{result.model} on {arch}"
            value = found.outcomes[task].value
            if task in problems:
                result.problems[arch] = f"FAILED: {problems[task]}"
            else:
                result.ms[arch] = value.ms if isinstance(value, Measurement) else value
    rows = [[result.model, *map(result.cell, archs)] for result in results]
    print(common.markdown_table(["Median ms", *archs], rows), end="\n\n")
    for task, problem in problems.items():
        print(f"- {task}: {problem[:180]}")
    is_met = not problems
    for arch in archs[1:]:
        slowdown = contest.geometric_mean([result.ratio(OWN, [arch]) for result in results])
        limit = f"; at most {TARGETS[arch]:.2f}x is the target" if arch in TARGETS else ""
        print(f"- {arch} takes {contest.format_ratio(slowdown)} as long{limit}")
        is_met &= slowdown is not None and slowdown <= TARGETS.get(arch, slowdown)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    campaign.add_run_options(parser)
    names = [*ENTRIES, DECODING]
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--archs", nargs="+", default=list(TARGETS), metavar="sm_NN")
    parser.add_argument("--opt-level", type=int, default=1)
    parser.set_defaults(device="cuda", exporter=None, form="shallow")
    args = parser.parse_args()

    archs = [OWN, *args.archs]
    run = campaign.Campaign(args, tunes=True)
    found = findings.Findings(args, run.setup)
    with campaign.scratch_folder() as scratch:
        tasks = [findings.roofline_task(args)] + [
            Task(f"{name} on {arch}", functools.partial(measure, name, arch, args, Path(scratch)))
            for name in args.models
            for arch in archs
        ]
        for outcome in run.run(tasks):
            found.add(outcome)
            campaign.announce(findings.progress_line(outcome))
    print(f"\n{run}")
    return 0 if report(args.models, archs, found) else 1


if __name__ == "__main__":
    sys.exit(main())
