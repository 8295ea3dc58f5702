"""Checks models that others made against ONNX Runtime, as they are, and times both on a CPU."""

import argparse
import functools
import sys
from pathlib import Path

import ingot

from bench.harness import checks, common, contest
from bench.models.published import MODELS, SMALL, Source

WORST_TARGET = 0.8
PEER = "ONNX Runtime"


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, default=Path("build/zoo/published"))
    parser.add_argument("--seeded", action="store_true", help="use seeded weights, and no network")


def measure(name: str, args: argparse.Namespace) -> tuple[contest.Result, int]:
    """Also returns the number of steps that leave the GPU."""
    result = contest.Result(name, 1)
    with result.attempt("Ingot"):
        path, inputs = MODELS[name](Source(args.folder, args.seeded))
        peer = checks.onnx_runtime(path, common.cores())
        reference = checks.Reference(peer(inputs))
        contest.wait_until_idle()
        engine = ingot.build(path, args.device, opt_level=args.opt_level)
        result.errors["Ingot"] = reference.require(engine.run(inputs)).error
        if engine.device == "cpu" and args.rounds > 0:
            runs = {"Ingot": engine.run, PEER: peer}
            blocks = {
                who: functools.partial(contest.time_block, functools.partial(run, inputs))
                for who, run in runs.items()
            }
            contest.alternate(result, blocks, args.rounds)
        return result, sum(step["on_host"] for step in engine.inspect()["steps"])
    return result, 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--small", action="store_const", dest="models", const=list(SMALL))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--opt-level", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="of timing; 0 only checks")
    add_source_options(parser)
    args = parser.parse_args()

    rows, results = [], []
    with common.private_cache():
        for name in args.models:
            result, host_steps = measure(name, args)
            common.log(str(result))
            results.append(result)
            error = f"{result.errors['Ingot']:.1e}" if result.errors else result.cell("Ingot")
            ratio = contest.format_ratio(result.ratio("Ingot", [PEER]))
            rows.append(
                [name, error, str(host_steps), result.cell("Ingot"), result.cell(PEER), ratio]
            )
    versions = common.versions("onnxruntime")
    print(f"FP32 on {args.device}, relative L2 error and median ms. {versions}.\n")
    print(common.markdown_table(["Model", "Error", "Host steps", "Ingot", PEER, "Ratio"], rows))
    outcomes = [result.problems.get("Ingot", "ok").partition(":")[0] for result in results]
    ratios = [found for result in results if (found := result.ratio("Ingot", [PEER]))]
    is_fast = not ratios or contest.meets("Worst model", min(ratios), WORST_TARGET)
    return 0 if is_fast and "ok" in outcomes and "FAILED" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())
