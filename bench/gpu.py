"""Times Ingot and PyTorch's fastest paths on the GPU, in FP16 with the inputs on the device.

Each case has a process. All prepare at once; when all are ready, they take turns on the GPU.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ingot
import torch

import common
import contest
import zoo
from gpu_case import INGOT, INGOT_OWN, PEERS, Case

TARGETS = {INGOT: 1.0, INGOT_OWN: 0.7}


def work(parent: Connection, name: str, batch: int, args: argparse.Namespace) -> None:
    try:
        torch.set_num_threads(common.threads_each(len(args.models) * len(args.batches)))
        case = Case(name, batch, args.peers, args.zoo)
        parent.send("ready")
        parent.recv()
        case.measure(with_steps=args.steps is not None)
        parent.send((case.result, case.steps))
    except Exception as error:
        traceback.print_exc()
        parent.send(RuntimeError(common.describe(error)))


class Worker:
    """A case's process. The parent hands out turns, as a worker could die holding a lock."""

    def __init__(self, name: str, batch: int, args: argparse.Namespace) -> None:
        self.result = contest.Result(name, batch)
        self.steps = ""
        self._contenders = [*TARGETS, *args.peers]
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=work, args=(theirs, name, batch, args))
        self._process.start()
        theirs.close()  # Or the worker's death would not close the pipe.

    def wait_until_ready(self, deadline: float) -> None:
        try:
            self._receive(max(0.0, deadline - time.monotonic()))
        except Exception as error:
            self._give_up(error)

    def take_turn(self, seconds: float) -> None:
        if self.result.problems:
            return
        try:
            self._pipe.send("go")
            self.result, self.steps = self._receive(seconds)
        except Exception as error:
            self._give_up(error)
        self.stop()  # Its GPU context must be gone before the next turn.

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self, seconds: float) -> Any:
        if not self._pipe.poll(seconds):
            raise TimeoutError("the worker took longer than --timeout")
        try:
            message = self._pipe.recv()
        except EOFError:
            self._process.join(5)
            raise RuntimeError(f"the worker died with status {self._process.exitcode}") from None
        if isinstance(message, Exception):
            raise message
        return message

    def _give_up(self, error: Exception) -> None:
        for contender in self._contenders:
            self.result.drop(contender, error)
        self.stop()


def run_cases(args: argparse.Namespace) -> Iterator[Worker]:
    """Yields each worker when its turn is over."""
    # The workers already fill the cores, so a pool of compilers in each would only contend.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    start = time.monotonic()
    workers = [Worker(name, batch, args) for batch in args.batches for name in args.models]
    try:
        for worker in workers:
            worker.wait_until_ready(start + args.timeout)
        common.log(f"[{time.monotonic() - start:.0f} s] prepared")
        for worker in workers:
            worker.take_turn(args.timeout)
            common.log(f"[{time.monotonic() - start:.0f} s] {worker.result}")
            yield worker
    finally:
        for worker in workers:
            worker.stop()


def write_files(done: list[Worker], setup: dict[str, str], args: argparse.Namespace) -> None:
    if args.json:
        cases = [dataclasses.asdict(worker.result) for worker in done]
        args.json.write_text(json.dumps({**setup, "cases": cases}, indent=2) + "\n")
    if args.steps:
        args.steps.write_text("".join(worker.steps for worker in done))


def report(results: list[contest.Result], setup: dict[str, str], peers: list[str]) -> bool:
    """Prints the table and returns whether the targets are met; without peers, whether all ran."""
    contenders = [*TARGETS, *peers]
    header = ["Model", "Batch", *contenders, "Ingot vs best peer", "No vendor kernels vs best peer"]
    rows = [
        [result.model, str(result.batch), *map(result.cell, contenders)]
        + [contest.format_ratio(result.ratio(label, peers)) for label in TARGETS]
        for result in results
    ]
    print(f"{setup['card']}, FP16, length {zoo.LENGTH}, inputs on the device, CUDA graph replays.")
    print(f"Median ms. {setup['versions']}.\n")
    print(common.markdown_table(header, rows), end="\n\n")
    for result in results:
        for note in result.notes():
            print(f"- {note}")
    if not peers:
        return all(label in result.ms for result in results for label in TARGETS)
    met = True
    for label, target in TARGETS.items():
        mean = contest.geometric_mean([result.ratio(label, peers) for result in results])
        met &= contest.meets(f"Geometric mean, {label}", mean, target)
    return met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    zoo.add_models_option(parser)
    parser.add_argument("--batches", nargs="+", type=common.positive, default=[1, 64])
    parser.add_argument("--peers", nargs="*", choices=[*PEERS, "none"], default=PEERS)
    common.add_zoo_option(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write times and errors")
    parser.add_argument("--steps", type=Path, metavar="FILE", help="write Ingot's time by step")
    parser.add_argument(
        "--timeout",
        type=common.positive,
        default=240,
        metavar="SECONDS",
        help="limit on preparing, and on each case's turn (default: %(default)s)",
    )
    args = parser.parse_args()
    args.peers = [peer for peer in PEERS if peer in args.peers]
    return args


def main() -> int:
    args = parse_arguments()
    if not torch.cuda.is_available():
        common.log("skipped: PyTorch finds no CUDA GPU")
        return 1
    setup = {
        "card": torch.cuda.get_device_name(),
        "versions": f"Ingot {ingot.__version__}, {common.versions('torch')}, "
        f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}",
    }
    done: list[Worker] = []
    write_files(done, setup, args)  # A bad path should fail now, not after minutes.
    with common.private_cache():
        for worker in run_cases(args):
            done.append(worker)
            write_files(done, setup, args)  # A run that is cut short keeps what it has.
    return 0 if report([worker.result for worker in done], setup, args.peers) else 1


if __name__ == "__main__":
    sys.exit(main())
