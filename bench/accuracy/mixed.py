"""What the precision "mixed" buys over INT8, on the trained ResNet-18 and MiniLM.

Errors are against FP32, on inputs from other sources than the samples. A CPU is timed at batch 1,
and a GPU at batch 64.
"""

import argparse
import functools
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ingot
import numpy as np

from bench.harness import checks, common, contest
from bench.harness.common import Arrays

SAMPLES = 64
FACTOR = 1.3
BATCHES = {"cpu": 1, "cuda": 64}
ROUNDS = 5
RESNET_SEARCH_SECONDS = 60
MINILM_SEARCH_SECONDS = 180


def outputs_of(engine: ingot.Engine, tests: list[Arrays]) -> np.ndarray:
    return np.concatenate([next(iter(engine.run(test).values())) for test in tests], axis=None)


def timer_for(engine: ingot.Engine, inputs: Arrays) -> Callable[[], list[float]]:
    context = engine.create_context()
    context.set_inputs(inputs)

    def run() -> None:
        context.enqueue()
        context.synchronize()

    return functools.partial(contest.time_block, run)


def measure(
    path: Path, samples: list[Arrays], tests: list[Arrays], device: str, most_seconds: int
) -> bool:
    """Prints one model's figures, and returns whether it met every target."""
    longest = max(tests, key=lambda test: next(iter(test.values())).size)
    timed = {name: array.repeat(BATCHES[device], 0) for name, array in longest.items()}
    shapes = {
        name: (
            np.min([each[name].shape for each in samples + tests], 0).tolist(),
            array.shape,
            np.max([array.shape, *(each[name].shape for each in samples)], 0).tolist(),
        )
        for name, array in timed.items()
    }
    build = functools.partial(ingot.build, path, device, shapes=shapes, calibration_data=samples)
    start = time.perf_counter()
    engines = {"mixed": build("mixed", latency_factor=FACTOR)}
    seconds = time.perf_counter() - start
    engines["int8"] = build("int8")
    expected = outputs_of(ingot.build(path, "cpu", opt_level=0), tests)
    errors = {
        who: checks.relative_error(outputs_of(e, tests), expected) for who, e in engines.items()
    }

    result = contest.Result(path.stem, BATCHES[device])
    contest.alternate(result, {who: timer_for(e, timed) for who, e in engines.items()}, ROUNDS)
    slowdown = result.ms["mixed"] / result.ms["int8"]
    precisions = [
        layer["precision"] for layer in engines["mixed"].inspect()["quantization"]["layers"]
    ]
    print(f"{result}; {slowdown:.2f} times. The search took {seconds:.0f} s of {most_seconds}.")
    print("Errors:", ", ".join(f"{who} {error:.4f}" for who, error in errors.items()))
    print(
        "Layers:",
        ", ".join(f"{precisions.count(p)} {p}" for p in sorted(set(precisions))),
        flush=True,
    )

    subprocess.run(["ingot", "cache", "clear", "engines"], check=True, capture_output=True)
    is_repeated = build("mixed", latency_factor=FACTOR).to_bytes() == engines["mixed"].to_bytes()
    print(f"A second search gives {'the same' if is_repeated else 'ANOTHER'} file.")
    is_halved = contest.meets("INT8's error over mixed's", errors["int8"] / errors["mixed"], 2.0)
    return is_halved and is_repeated and slowdown < 1.05 * FACTOR and seconds < most_seconds


def main() -> int:
    # Imported here, so that `measure` works without the packages that supply the data.
    import tokenizers

    from bench.accuracy import pretrained
    from bench.models import real_data

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(BATCHES), default="cpu")
    common.add_zoo_option(parser)
    args = parser.parse_args()
    fetch = functools.partial(pretrained.fetch, args.zoo / "pretrained", pretrained.MINILM)
    tokenizer = tokenizers.Tokenizer.from_file(str(fetch("tokenizer.json")))
    resnet = pretrained.resnet_case(args.zoo / "pretrained").path
    sentences = functools.partial(real_data.sentences, tokenizer=tokenizer)
    cases: list[tuple[Path, Callable[[str, int], list[Arrays]], int]] = [
        (resnet, real_data.crops, RESNET_SEARCH_SECONDS),
        (fetch("onnx/model.onnx"), sentences, MINILM_SEARCH_SECONDS),
    ]
    with common.private_cache():
        verdicts = [
            measure(path, data("calibration", SAMPLES), data("test", SAMPLES), args.device, seconds)
            for path, data, seconds in cases
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
