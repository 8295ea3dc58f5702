"""Rows a second through Ray Data and through `ingot serve`, beside a plain loop."""

import argparse
import http.client
import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
from ingot.ray import Predictor
from ingot.ray._private_cluster import private_environment

from bench.harness import common
from bench.models import zoo

BATCH = 8
CLIENTS = 16
ROW = np.zeros((1, 3, 224, 224), np.float32)


def rate(rows: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return rows / (time.perf_counter() - start)


def plain_loop(engine: ingot.Engine, rows: int) -> float:
    batch = {"input": ROW.repeat(BATCH, axis=0)}
    return rate(rows, lambda: [engine.run(batch) for _ in range(rows // BATCH)])


def ray_data(path: Path, rows: int) -> float:
    """With the start of the workers, and without that of the cluster."""
    import ray

    ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    numbers = ray.data.range(rows, override_num_blocks=rows // (4 * BATCH))
    pictures = numbers.map_batches(lambda batch: {"input": ROW.repeat(len(batch["id"]), axis=0)})
    results = pictures.materialize().map_batches(
        Predictor,
        fn_constructor_args=[str(path)],
        fn_constructor_kwargs={"threads": 1},
        batch_size=BATCH,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=common.cores()),
    )
    try:
        return rate(rows, results.materialize)
    finally:
        ray.shutdown()


def served(path: Path, rows: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    tensor = {"name": "input", "datatype": "FP32", "shape": ROW.shape}
    inputs = [{**tensor, "parameters": {"binary_data_size": ROW.nbytes}}]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()

    def ask(_: int) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        lengths = {"Inference-Header-Content-Length": str(len(header))}
        connection.request("POST", f"/v2/models/{path.stem}/infer", header + ROW.tobytes(), lengths)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read().decode())
        response.read()

    command = ["ingot", "serve", str(path), "--port", str(port), "--max-batch", str(BATCH)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout or () if line.startswith("http://"))
            with ThreadPoolExecutor(CLIENTS) as pool:
                return rate(rows, lambda: list(pool.map(ask, range(rows))))
        finally:
            server.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=common.positive, default=960)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    with common.private_cache(), tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "resnet18.engine"
        engine = ingot.build(zoo.export(args.zoo, "resnet18"), "cpu", opt_level=0)
        engine.save(path)
        os.environ.update(private_environment(Path(folder)))
        loop = plain_loop(engine, args.rows)
        rates = {
            "Loop": loop,
            "Ray Data": ray_data(path, args.rows),
            "Served": served(path, args.rows),
        }
    rows = [[way, f"{found:.1f}", f"{found / loop:.2f}x"] for way, found in rates.items()]
    print(common.markdown_table(["ResNet-18", "Rows a second", "Of the loop"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
