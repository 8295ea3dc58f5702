"""Ingot against itself on a GPU: other precisions, a dynamic engine, repeated runs and builds."""

import argparse
import functools
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import ingot
import torch

from bench.harness import checks, common, contest
from bench.models import zoo

EIGHT_BIT_TARGET = 1.4
DYNAMIC_TARGET = 1 / 1.15
UNTIMED_TARGET = 1 / 1.3
REPEATS = 1000


def context_for(engine: ingot.Engine, name: str, batch: int) -> ingot.Context:
    context = engine.create_context()
    inputs = zoo.sample_inputs(name, batch)
    context.set_inputs(dict(zip(inputs, zoo.to_tensors(inputs, "cuda"), strict=True)))
    for _ in range(3):
        context.enqueue()
    return context


def time_replays(context: ingot.Context, count: int = 30) -> list[float]:
    stream = torch.cuda.current_stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    context.enqueue(stream=stream.cuda_stream)
    start.record()
    for _ in range(count):
        context.enqueue(stream=stream.cuda_stream)
    end.record()
    end.synchronize()
    return [start.elapsed_time(end) / count]


def race(name: str, batch: int, engines: dict[str, ingot.Engine]) -> contest.Result:
    """Errors are against the first engine."""
    result = contest.Result(name, batch)
    contexts = {label: context_for(engine, name, batch) for label, engine in engines.items()}
    outputs = [context.outputs()[zoo.output_names(name)[0]] for context in contexts.values()]
    result.errors = {
        label: checks.relative_error(y, outputs[0])
        for label, y in zip(engines, outputs, strict=True)
    }
    blocks = {
        label: functools.partial(time_replays, context) for label, context in contexts.items()
    }
    contest.alternate(result, blocks, rounds=7)
    errors = ", ".join(f"{error:.1e}" for error in result.errors.values())
    print(f"{result}; errors {errors}", flush=True)
    return result


def fixed(
    path: Path, name: str, batch: int, precision: str = "fp16", **options: Any
) -> ingot.Engine:
    shapes = {key: array.shape for key, array in zoo.sample_inputs(name, batch).items()}
    return ingot.build(path, "cuda", precision, shapes, **options)


def eight_bits(path: Path, name: str) -> bool:
    engines = {"fp16": fixed(path, name, 64)}
    samples = zoo.sample_inputs(name, 64, seed=1)
    for precision in ("int8", "fp8"):
        method = ingot.Calibration(method="minmax")
        engines[precision] = fixed(
            path, name, 64, precision, calibration_data=samples, calibration=method
        )
    result = race(name, 64, engines)
    best = min(["int8", "fp8"], key=result.ms.__getitem__)
    print(f"- {64e3 / result.ms[best]:.0f} samples a second in {best}")
    return contest.meets(f"{best} vs fp16", result.ratio(best, ["fp16"]), EIGHT_BIT_TARGET)


def dynamic(path: Path, name: str) -> bool:
    engine = ingot.build(path, "cuda", "fp16")
    results = [
        race(name, n, {"fixed": fixed(path, name, n), "dynamic": engine}) for n in (1, 8, 64)
    ]
    worst = min(result.ratio("dynamic", ["fixed"]) or 0 for result in results)
    return contest.meets("dynamic vs fixed, worst batch", worst, DYNAMIC_TARGET)


def repeats(path: Path, name: str) -> bool:
    """Two inputs take turns, so that a step that read too early would find the other's values."""
    engine = ingot.build(path, "cuda", "fp16")
    differing = 0
    for batch in (1, 8):
        samples = [zoo.sample_inputs(name, batch, seed=seed) for seed in range(2)]
        feeds = [dict(zip(each, zoo.to_tensors(each, "cuda"), strict=True)) for each in samples]
        first = [output_bytes(engine, feed) for feed in feeds]
        for run in range(REPEATS):
            differing += not torch.equal(output_bytes(engine, feeds[run % 2]), first[run % 2])
    print(f"- {name}: of {REPEATS} runs each at batch 1 and 8, {differing} differ", flush=True)
    return differing == 0


def output_bytes(engine: ingot.Engine, feed: dict[str, torch.Tensor]) -> torch.Tensor:
    outputs = [torch.from_dlpack(output).flatten() for output in engine.run(feed).values()]
    return torch.cat(outputs).view(torch.uint8)


def wide_formats(path: Path, name: str) -> bool:
    """There is no target, so a result only has to be as near to FP32's as its format allows."""
    limits = {"fp32": 0.0, "tf32": 0.1, "fp16": 0.1, "bf16": 0.5}
    result = race(name, 64, {each: fixed(path, name, 64, each) for each in limits})
    return all(result.errors[each] <= limit for each, limit in limits.items())


def builds(path: Path, name: str) -> bool:
    """With dynamic shapes. The process has used the GPU before."""

    def timed(what: str, most_seconds: float, **options: Any) -> ingot.Engine:
        start = time.perf_counter()
        engine = ingot.build(path, "cuda", "fp16", **options)
        seconds = time.perf_counter() - start
        met.append(seconds <= most_seconds)
        print(f"- {name}, {what}: {seconds:.2f} s; target {most_seconds} s", flush=True)
        return engine

    met: list[bool] = []
    torch.zeros(1, device="cuda")
    with common.private_cache():
        timed("cold -O0", 5, opt_level=0)
        subprocess.run(["ingot", "cache", "clear", "engines"], check=True, capture_output=True)
        untimed = timed("-O0 with kernels cached", 1, opt_level=0)
    with common.private_cache():
        engines = {"-O1": timed("cold -O1", 20), "-O0": untimed}
    worst = min(race(name, n, engines).ratio("-O0", ["-O1"]) or 0 for n in (1, 64))
    return contest.meets("-O0 vs -O1, worst batch", worst, UNTIMED_TARGET) and all(met)


def main() -> int:
    parts = {
        "8-bit": eight_bits,
        "dynamic": dynamic,
        "repeats": repeats,
        "wide": wide_formats,
        "builds": builds,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=zoo.ZOO + zoo.RELATIVES, default=["resnet50", "bert_base"]
    )
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    common.add_zoo_option(parser)
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, median ms, inputs on the device.")
    with common.private_cache(), torch.cuda.stream(torch.cuda.Stream()):
        met = [
            parts[part](zoo.export(args.zoo, name), name)
            for part in args.parts
            for name in args.models
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
