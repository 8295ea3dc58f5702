"""What running on the CPU costs besides the arithmetic: calls, idle threads and shared cores."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
import onnx

from bench.harness import common, contest
from bench.models import zoo

CPP_TARGET_US = 2
PYTHON_TARGET_US = 10


def one_node() -> bool:
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [16]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "one", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])
    engine, inputs = ingot.build(model, "cpu"), {"x": np.ones(16, np.float32)}
    python_us = 1e3 * statistics.median(contest.time_block(lambda: engine.run(inputs)))
    with tempfile.TemporaryDirectory() as folder:
        engine.save(path := Path(folder) / "one.engine")
        command = ["ingot", "bench", str(path), "--transfers", "--json"]
        report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    cpp_us = 1e3 * report["latency_ms"]["median"]
    print(f"- One node, from C++: {cpp_us:.2f} µs; target {CPP_TARGET_US}")
    print(f"- One node, from Python: {python_us:.2f} µs; target {PYTHON_TARGET_US}")
    return cpp_us < CPP_TARGET_US and python_us < PYTHON_TARGET_US


def shared_cores(folder: Path, name: str) -> None:
    engines = [ingot.build(zoo.export(folder, name), "cpu") for _ in range(2)]
    inputs = zoo.sample_inputs(name)

    def runs_a_second(engine: ingot.Engine) -> float:
        return len(contest.time_runs(lambda: engine.run(inputs), 2, at_least=1)) / 2

    alone = runs_a_second(engines[0])
    with ThreadPoolExecutor(2) as pool:
        together = sum(pool.map(runs_a_second, engines))
    print(f"- Two engines of {name} on all cores: {together / alone:.2f} of one's throughput")
    time.sleep(0.01)
    start = time.process_time()
    time.sleep(1)
    print(f"- While they are idle: {1e3 * (time.process_time() - start):.2f} ms of CPU a second")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    with common.private_cache():
        is_met = one_node()
        shared_cores(args.zoo, "resnet50")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
