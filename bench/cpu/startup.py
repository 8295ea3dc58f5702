"""Times building and loading on the CPU, beside ONNX Runtime's session creation.

Each measurement has a fresh process, and leaves out its imports. Files are in the page cache.
"""

import argparse
import functools
import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ingot
import numpy as np
import onnx

from bench.harness import common
from bench.harness.common import Arrays

CHAIN_LENGTHS = (5_000, 50_000)
# The most that each may take, as a share of ONNX Runtime's time.
TIME_TARGETS = {"Load": 0.5, "Cache hit": 0.75, "Cold -O0": 1.5}
PEER = "ONNX Runtime"


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    """The most that resident memory grew, mapped files included, until after one run."""
    settled_mb: float


def status_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def open_session(path: Path, threads: int) -> Callable[[Arrays], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None)


def open_model(path: Path, threads: int, opt_level: int) -> Callable[[Arrays], object]:
    return ingot.build(path, "cpu", threads=threads, opt_level=opt_level).run


def open_engine(path: Path, threads: int) -> Callable[[Arrays], object]:
    return ingot.load(path, "cpu", threads, strict=True).run


def cost_here(start: Callable[..., Any], arguments: tuple[Any, ...], inputs: Arrays) -> Cost:
    if start is open_session:
        importlib.import_module("onnxruntime")
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before_mb, began = status_mb("VmRSS"), time.perf_counter()
    run = start(*arguments)
    seconds = time.perf_counter() - began
    run(inputs)
    return Cost(seconds, status_mb("VmHWM") - before_mb, status_mb("VmRSS") - before_mb)


def cost(inputs: Arrays, start: Callable[..., Any], *arguments: Any) -> Cost:
    (future,) = common.run_isolated(cost_here, [(start, arguments, inputs)], jobs=1)
    return future.result()


def median_cost(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda each: each.seconds)[len(costs) // 2]


def slowdown_of_untimed(path: Path, engine: Path, inputs: Arrays, threads: int) -> float:
    """The run time at -O0 over that at -O1: the median of pairs, as a machine's speed drifts."""

    def seconds(run: Callable[[Arrays], object]) -> float:
        run(inputs)  # Meanwhile the other engine's threads go to sleep.
        began = time.perf_counter()
        run(inputs)
        return time.perf_counter() - began

    with common.private_cache():
        untimed, timed = open_model(path, threads, 0), open_engine(engine, threads)
    ratios: list[float] = []
    end = time.perf_counter() + 4
    while len(ratios) < 11 or time.perf_counter() < end:
        ratios.append(seconds(untimed) / seconds(timed))
    return statistics.median(ratios)


@dataclass(frozen=True)
class Figures:
    costs: dict[str, Cost]
    slowdown: float
    model_mb: float
    file_ratio: float
    """The engine's size over that of its weights."""


def measure(path: Path, inputs: Arrays, threads: int, rounds: int, scratch: Path) -> Figures:
    engine = scratch / "model.engine"
    samples: dict[str, list[Cost]] = {name: [] for name in [PEER, *TIME_TARGETS]}
    with common.private_cache():
        samples["Cold -O1"] = [cost(inputs, open_model, path, threads, 1)]
        built = ingot.build(path, "cpu", threads=threads)
        built.save(engine)
        for _ in range(rounds):
            samples[PEER].append(cost(inputs, open_session, path, threads))
            samples["Load"].append(cost(inputs, open_engine, engine, threads))
            samples["Cache hit"].append(cost(inputs, open_model, path, threads, 1))
            with common.private_cache():
                samples["Cold -O0"].append(cost(inputs, open_model, path, threads, 0))
    return Figures(
        {name: median_cost(costs) for name, costs in samples.items()},
        slowdown_of_untimed(path, engine, inputs, threads),
        path.stat().st_size / 1e6,
        engine.stat().st_size / built.inspect()["weight_bytes"],
    )


def save_chain(path: Path, length: int) -> None:
    """Small layers and element-wise nodes, none of which a rewrite can remove."""
    chance = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(length):
        op_type, shape = [("MatMul", (8, 8)), ("Add", (8,)), ("Tanh", None), ("Sigmoid", None)][
            i % 4
        ]
        operands = [f"t{i}"]
        if shape is not None:
            operands.append(f"w{i}")
            weights.append(onnx.numpy_helper.from_array(chance.random(shape, np.float32), f"w{i}"))
        nodes.append(onnx.helper.make_node(op_type, operands, [f"t{i + 1}"]))
    first, last = (
        onnx.helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, (1, 8))
        for i in (0, length)
    )
    graph = onnx.helper.make_graph(nodes, "chain", [first], [last], weights)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)]), path)


def chain_seconds(length: int, threads: int, rounds: int, scratch: Path) -> float:
    save_chain(scratch / "chain.onnx", length)
    inputs = {"t0": np.ones((1, 8), np.float32)}
    times = []
    for _ in range(rounds):
        with common.private_cache():
            times.append(cost(inputs, open_model, scratch / "chain.onnx", threads, 1).seconds)
    return statistics.median(times)


def report(figures: dict[str, Figures]) -> bool:
    """Prints the tables, and returns whether the targets for time and file size are met."""
    times, sizes, misses = [], [], []
    for model, found in figures.items():
        seconds = {name: each.seconds for name, each in found.costs.items()}
        shares = {name: seconds[name] / seconds[PEER] for name in TIME_TARGETS}
        cells = [f"{1e3 * seconds[name]:.0f} ms ({share:.2f}×)" for name, share in shares.items()]
        tuned = [f"{seconds['Cold -O1']:.1f} s", f"{found.slowdown:.2f}×"]
        times.append([model, f"{1e3 * seconds[PEER]:.0f} ms", *cells, *tuned])
        megabytes = [found.costs[name].peak_mb for name in (PEER, "Cold -O1", "Load")]
        megabytes = [found.model_mb, *megabytes, found.costs["Load"].settled_mb]
        sizes.append([model, f"{found.file_ratio:.3f}×", *(f"{mb:.0f}" for mb in megabytes)])
        limits = [(name, shares[name], most) for name, most in TIME_TARGETS.items()]
        limits += [
            ("Cold -O1 seconds", seconds["Cold -O1"], 20),
            ("Run at -O0", found.slowdown, 1.15),
            ("File size", found.file_ratio, 1.05),
        ]
        misses += [f"- {model}: {n} is {x:.2f}, above {most}" for n, x, most in limits if x > most]
    header = ["Model", PEER, *TIME_TARGETS, "Cold -O1", "Run, -O0 / -O1"]
    print(common.markdown_table(header, times), end="\n\n")
    header = ["Model", "File / weights", "Model MB", f"{PEER} peak", "Build peak", "Load peak"]
    print(common.markdown_table([*header, "Loaded"], sizes), end="\n\n")
    print("\n".join(misses) or "- All targets for time and file size are met")
    return not misses


def main() -> int:
    from bench.models import zoo  # Here, so that the measuring processes need not import PyTorch.

    parser = argparse.ArgumentParser(description=__doc__)
    common.add_zoo_option(parser)
    zoo.add_models_option(parser)
    parser.add_argument("--threads", type=common.positive, default=common.cores())
    parser.add_argument("--rounds", type=common.positive, default=5)
    args = parser.parse_args()
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        settings = (args.threads, args.rounds, Path(folder))
        for name in args.models:
            common.log(f"measuring {name}")
            figures[name] = measure(zoo.export(args.zoo, name), zoo.sample_inputs(name), *settings)
        chains = {length: chain_seconds(length, *settings) for length in CHAIN_LENGTHS}
    print(f"{args.threads} threads. Ingot {ingot.__version__}, {common.versions('onnxruntime')}.\n")
    is_met = report(figures)
    for length, seconds in chains.items():
        print(f"- A chain of {length:,} nodes builds in {seconds:.3f} s")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
