"""What `ingot serve` costs: its start, its memory, latency, and throughput beside a plain loop."""

import argparse
import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import ingot
import numpy as np
import psutil

from bench.harness import common, contest
from bench.models import zoo

BATCH = 8
CLIENTS = 16
ROW = np.zeros((1, 3, 224, 224), np.float32)
SMALL_MODEL = Path(__file__).parents[2] / "examples/demo/fashion.onnx"
THROUGHPUT_TARGET = 0.9


def rate(rows: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return rows / (time.perf_counter() - start)


def plain_loop(engine: ingot.Engine, rows: int) -> float:
    batch = {"input": ROW.repeat(BATCH, axis=0)}
    return rate(rows, lambda: [engine.run(batch) for _ in range(rows // BATCH)])


@contextmanager
def server(path: Path, *flags: str) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["ingot", "serve", str(path), "--port", str(port), "--max-batch", str(BATCH), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stdout or () if line.startswith("http://"))
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def client(port: int, model: str, name: str, row: np.ndarray) -> Iterator[Callable[[], None]]:
    """Gives a function that sends `row` in binary, on one connection."""
    tensor = {"name": name, "datatype": "FP32", "shape": row.shape}
    inputs = [{**tensor, "parameters": {"binary_data_size": row.nbytes}}]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    body, lengths = header + row.tobytes(), {"Inference-Header-Content-Length": str(len(header))}

    def ask() -> None:
        connection.request("POST", f"/v2/models/{model}/infer", body, lengths)
        response = connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise RuntimeError(content.decode())

    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        yield ask


def served(path: Path, rows: int, *flags: str) -> float:
    def send_share(_: int) -> None:
        with client(port, path.stem, "input", ROW) as ask:
            for _ in range(rows // CLIENTS):
                ask()

    with server(path, *flags) as (port, _), ThreadPoolExecutor(CLIENTS) as pool:
        return rate(rows - rows % CLIENTS, lambda: list(pool.map(send_share, range(CLIENTS))))


def overheads(folder: Path) -> list[list[str]]:
    engine, path = ingot.build(SMALL_MODEL, "cpu"), folder / "small.engine"
    engine.save(path)
    row = np.zeros((1, 1, 28, 28), np.float32)
    direct = statistics.median(contest.time_block(lambda: engine.run({"image": row})))
    start = time.perf_counter()
    with server(path) as (port, process), client(port, path.stem, "image", row) as ask:
        ask()
        seconds = time.perf_counter() - start
        added = statistics.median(contest.time_block(ask)) - direct
        return [
            ["From the start to the first answer", f"{seconds:.2f} s"],
            ["Resident memory", f"{process.memory_info().rss / 1e6:.0f} MB"],
            ["Added to a request, the client's time included", f"{added:.2f} ms"],
        ]


@contextmanager
def saved_resnet(description: str) -> Iterator[tuple[ingot.Engine, Path, int]]:
    """Reads the options. Gives the engine, its file in a temporary folder, and the rows to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=common.positive, default=960)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    with common.private_cache(), tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "resnet18.engine"
        engine = ingot.build(zoo.export(args.zoo, "resnet18"), "cpu", opt_level=0)
        engine.save(path)
        yield engine, path, args.rows


def main() -> int:
    with saved_resnet(__doc__) as (engine, path, count):
        rows = overheads(path.parent)
        ratio = served(path, count) / plain_loop(engine, count)
    print(common.markdown_table(["The demo's model", ""], rows), end="\n\n")
    return (
        0 if contest.meets("ResNet-18's rows a second to a loop's", ratio, THROUGHPUT_TARGET) else 1
    )


if __name__ == "__main__":
    sys.exit(main())
