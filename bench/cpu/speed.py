"""Times Ingot, ONNX Runtime and OpenVINO on the CPU, in FP32 with the same number of threads."""

import argparse
import functools
import math
import sys
from collections.abc import Callable
from pathlib import Path

import ingot
import torch

from bench.harness import checks, common, contest, machine
from bench.harness.common import Arrays
from bench.models import zoo

MEAN_TARGET = 1.5
WORST_TARGET = 1.0
# For larger batches and for the relatives.
OTHER_TARGET = 1.1

Runner = Callable[[Arrays], Arrays]


# Each contender is told the shapes, so all may specialise alike.
def ingot_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    shapes = {name: array.shape for name, array in inputs.items()}
    return ingot.build(str(path), device="cpu", shapes=shapes, threads=threads).run


def onnx_runtime_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    shape = next(iter(inputs.values())).shape
    sizes = {name: shape[axis] for axis, name in zoo.dynamic_axes(len(shape)).items()}
    return checks.onnx_runtime(path, threads, sizes)


PEERS = {"ONNX Runtime": onnx_runtime_runner, "OpenVINO": checks.openvino}
CONTENDERS = {"Ingot": ingot_runner, **PEERS}


def operations_of(path: Path, inputs: Arrays) -> float:
    """As the model defines them, so Winograd's method can pass the peak."""
    context = ingot.build(path, "cpu", opt_level=0).create_context()
    context.set_inputs(inputs)
    return sum(step["operations"] for step in context.profile(1))


def compete(
    result: contest.Result,
    path: Path,
    inputs: Arrays,
    reference: checks.Reference,
    threads: int,
    rounds: int,
) -> None:
    """Builds and checks each contender, and then times them in turn."""
    blocks = {}
    for contender, make_runner in CONTENDERS.items():
        with result.attempt(contender):
            contest.wait_until_idle()  # Builds time kernels too.
            run = functools.partial(make_runner(path, inputs, threads), inputs)
            result.errors[contender] = reference.require(run()).error
            blocks[contender] = functools.partial(contest.time_block, run)
    contest.alternate(result, blocks, rounds)


def measure(name: str, args: argparse.Namespace) -> tuple[contest.Result, float]:
    """Also returns the model's operations."""
    path = zoo.export(args.zoo, name)
    inputs = zoo.sample_inputs(name, args.batch)
    try:
        expected = checks.onnx_runtime(path, args.threads)(inputs)
    except ImportError:
        expected = checks.pytorch_outputs(name, zoo.build_model(name), inputs, "cpu", torch.float32)
    result = contest.Result(name, args.batch)
    compete(result, path, inputs, checks.Reference(expected), args.threads, args.rounds)
    return result, operations_of(path, inputs)


def report(measured: list[tuple[contest.Result, float]], args: argparse.Namespace) -> bool:
    """Prints the table and returns whether the targets are met."""
    results = [result for result, _ in measured]
    ratios = [result.ratio("Ingot", PEERS) for result in results]
    peak = machine.peak_gflops(args.threads)
    rows = []
    for (result, operations), ratio in zip(measured, ratios, strict=True):
        share = operations / (1e6 * peak * result.ms.get("Ingot", math.nan))
        times = map(result.cell, CONTENDERS)
        rows.append([result.model, *times, contest.format_ratio(ratio), f"{share:.0%}"])
    cpu = machine.cpu_name()
    print(f"{cpu}, {args.threads} threads, FP32, batch {args.batch}, length {zoo.LENGTH}.")
    print(f"Median ms. Ingot {ingot.__version__}, {common.versions('onnxruntime', 'openvino')}.\n")
    header = ["Model", *CONTENDERS, "Ingot vs faster peer", f"Share of {peak:.0f} GFLOP/s"]
    print(common.markdown_table(header, rows), end="\n\n")
    for result in results:
        for note in result.notes():
            print(f"- {note}")
    worst = min(ratios, key=lambda ratio: ratio or 0.0)
    target = MEAN_TARGET if args.batch == 1 and args.models == zoo.ZOO else OTHER_TARGET
    mean_met = contest.meets("Geometric mean", contest.geometric_mean(ratios), target)
    return contest.meets("Worst model", worst, WORST_TARGET) and mean_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    zoo.add_models_option(parser)
    parser.add_argument("--batch", type=common.positive, default=1)
    parser.add_argument("--threads", type=common.positive, default=common.cores())
    parser.add_argument("--rounds", type=common.positive, default=6)
    common.add_zoo_option(parser)
    args = parser.parse_args()

    results = []
    with common.private_cache():
        for name in args.models:
            results.append(measure(name, args))
            common.log(str(results[-1][0]))
    return 0 if report(results, args) else 1


if __name__ == "__main__":
    sys.exit(main())
