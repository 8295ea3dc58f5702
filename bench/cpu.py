"""Times Ingot, ONNX Runtime and OpenVINO on the CPU, in FP32 with the same number of threads."""

import argparse
import functools
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import ingot
import torch

import checks
import common
import contest
import zoo
from common import Arrays

MEAN_TARGET = 1.25
WORST_TARGET = 1.0

Runner = Callable[[Arrays], Arrays]


# Each contender is told the shapes, so all may specialise alike.
def ingot_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    shapes = {name: array.shape for name, array in inputs.items()}
    return ingot.build(str(path), device="cpu", shapes=shapes, threads=threads).run


def onnx_runtime_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    shape = next(iter(inputs.values())).shape
    sizes = {name: shape[axis] for axis, name in zoo.dynamic_axes(len(shape)).items()}
    return checks.onnx_runtime(path, threads, sizes)


def openvino_runner(path: Path, inputs: Arrays, threads: int) -> Runner:
    # Importing OpenVINO sends usage statistics unless this module is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may take fewer threads than the others get.
    }
    compiled = core.compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    names = [output.any_name for output in compiled.outputs]

    def run(feed: Arrays) -> Arrays:
        outputs = request.infer(feed, share_inputs=True, share_outputs=True)
        return dict(zip(names, outputs.to_tuple(), strict=True))

    return run


PEERS = {"ONNX Runtime": onnx_runtime_runner, "OpenVINO": openvino_runner}
CONTENDERS = {"Ingot": ingot_runner, **PEERS}


def measure(name: str, args: argparse.Namespace) -> contest.Result:
    path = zoo.export(args.zoo, name)
    inputs = zoo.sample_inputs(name, args.batch)
    try:
        expected = checks.onnx_runtime(path, args.threads)(inputs)
    except ImportError:
        expected = checks.pytorch_outputs(name, zoo.build_model(name), inputs, "cpu", torch.float32)
    reference = checks.Reference(expected)

    result = contest.Result(name, args.batch)
    blocks = {}
    for contender, make_runner in CONTENDERS.items():
        with result.attempt(contender):
            contest.wait_until_idle()  # Builds time kernels too.
            run = functools.partial(make_runner(path, inputs, args.threads), inputs)
            result.errors[contender] = reference.require(run()).error
            blocks[contender] = functools.partial(contest.time_block, run)
    contest.alternate(result, blocks, args.rounds)
    return result


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def report(results: list[contest.Result], args: argparse.Namespace) -> bool:
    """Prints the table and returns whether the targets are met."""
    ratios = [result.ratio("Ingot", PEERS) for result in results]
    rows = [
        [result.model, *map(result.cell, CONTENDERS), contest.format_ratio(ratio)]
        for result, ratio in zip(results, ratios, strict=True)
    ]
    print(f"{cpu_name()}, {args.threads} threads, FP32, batch {args.batch}, length {zoo.LENGTH}.")
    print(f"Median ms. Ingot {ingot.__version__}, {common.versions('onnxruntime', 'openvino')}.\n")
    print(common.markdown_table(["Model", *CONTENDERS, "Ingot vs faster peer"], rows), end="\n\n")
    for result in results:
        for note in result.notes():
            print(f"- {note}")
    worst = min(ratios, key=lambda ratio: ratio or 0.0)
    mean_met = contest.meets("Geometric mean", contest.geometric_mean(ratios), MEAN_TARGET)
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
            common.log(str(results[-1]))
    return 0 if report(results, args) else 1


if __name__ == "__main__":
    sys.exit(main())
