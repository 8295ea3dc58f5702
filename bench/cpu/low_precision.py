"""Times BF16 and INT8 on a CPU that has instructions for them, beside OpenVINO at the same."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import ingot

from bench.accuracy import precision
from bench.harness import checks, common, contest
from bench.models import zoo

PEER = "OpenVINO"
TARGET = 1.0


def measure(name: str, kind: str, args: argparse.Namespace) -> contest.Result:
    path = zoo.export(args.zoo, name)
    inputs = zoo.sample_inputs(name, args.batch)
    shapes = {key: array.shape for key, array in inputs.items()}
    build = functools.partial(ingot.build, path, "cpu", kind, shapes, threads=args.threads)
    if kind == "bf16":
        runs = {"Ingot": build().run, PEER: checks.openvino(path, inputs, args.threads, "bf16")}
    else:
        samples = [zoo.sample_inputs(name, 1, seed=seed) for seed in range(4)]
        runs = {"Ingot": build(calibration_data=samples).run}
        with tempfile.TemporaryDirectory() as folder:
            quantised = precision.quantised_by_peer(path, samples, Path(folder), zoo.is_text(name))
            runs[PEER] = checks.openvino(quantised, inputs, args.threads)

    result = contest.Result(f"{name} in {kind}", args.batch)
    output = zoo.output_names(name)[0]
    expected = checks.onnx_runtime(path, args.threads)(inputs)[output]
    blocks = {}
    for who, run in runs.items():
        result.errors[who] = checks.relative_error(run(inputs)[output], expected)
        blocks[who] = functools.partial(contest.time_block, functools.partial(run, inputs))
    contest.alternate(result, blocks, args.rounds)
    errors = ", ".join(f"{who} {error:.1e}" for who, error in result.errors.items())
    print(f"{result}; errors against FP32: {errors}", flush=True)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    zoo.add_models_option(parser)
    parser.add_argument(
        "--precisions", nargs="+", choices=["bf16", "int8"], default=["bf16", "int8"]
    )
    parser.add_argument("--batch", type=common.positive, default=1)
    parser.add_argument("--threads", type=common.positive, default=common.cores())
    parser.add_argument("--rounds", type=common.positive, default=4)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    print(f"{args.threads} threads, median ms. {common.versions('openvino')}.")
    met = []
    with common.private_cache():
        for kind in args.precisions:
            ratios = [measure(name, kind, args).ratio("Ingot", [PEER]) for name in args.models]
            mean = contest.format_ratio(contest.geometric_mean(ratios))
            print(f"- {kind}, geometric mean: {mean}")
            worst = min(ratios, key=lambda ratio: ratio or 0.0)
            met.append(contest.meets(f"{kind}, worst model", worst, TARGET))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
