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

from bench.gpu.case import INGOT, INGOT_OWN, PEERS, Case
from bench.harness import common, contest
from bench.models import zoo

TARGETS = {INGOT: 2.1, INGOT_OWN: 1.2}
WORST_TARGET = 1.3
RELATIVE_TARGET = 1.0
# The cases that the targets are about, with an estimate of the least ms that an H200 could take.
FLOORS = {
    ("resnet18", 1): 0.02,
    ("resnet50", 1): 0.04,
    ("mobilenet_v2", 1): 0.04,
    ("bert_base", 1): 0.05,
    ("vit_b16", 1): 0.05,
    ("resnet50", 64): 1.0,
    ("mobilenet_v2", 64): 0.40,
    ("bert_base", 64): 1.8,
    ("vit_b16", 64): 2.8,
}
RELATIVES = [
    ("yolo", 1),
    ("yolo", 16),
    ("efficientnet_b0", 1),
    ("efficientnet_b0", 64),
    ("convnext_tiny", 1),
    ("convnext_tiny", 64),
]


def work(parent: Connection, name: str, batch: int, args: argparse.Namespace) -> None:
    try:
        torch.set_num_threads(common.threads_each(len(args.cases)))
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
    workers = [Worker(name, batch, args) for name, batch in args.cases]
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


def times_the_floor(result: contest.Result) -> str:
    floor = FLOORS.get((result.model, result.batch))
    return f"{result.ms[INGOT] / floor:.1f}" if floor and INGOT in result.ms else ""


def report(results: list[contest.Result], setup: dict[str, str], peers: list[str]) -> bool:
    """Prints the table and returns whether the targets are met; without peers, whether all ran."""
    contenders = [*TARGETS, *peers]
    header = [
        "Model",
        "Batch",
        *contenders,
        "Ingot vs best peer",
        "No vendor kernels vs best peer",
        "Times the floor",
    ]
    rows = [
        [result.model, str(result.batch), *map(result.cell, contenders)]
        + [contest.format_ratio(result.ratio(label, peers)) for label in TARGETS]
        + [times_the_floor(result)]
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
    main_cases = [result for result in results if (result.model, result.batch) in FLOORS]
    for label, target in TARGETS.items() if main_cases else ():
        mean = contest.geometric_mean([result.ratio(label, peers) for result in main_cases])
        met &= contest.meets(f"Geometric mean of {len(main_cases)} cases, {label}", mean, target)
    others = [result for result in results if result not in main_cases]
    for what, cases, target in [
        ("case", main_cases, WORST_TARGET),
        ("relative", others, RELATIVE_TARGET),
    ]:
        if ratios := [result.ratio(INGOT, peers) for result in cases]:
            met &= contest.meets(f"Worst {what}", min(ratios, key=lambda r: r or 0.0), target)
    return met


def parse_case(text: str) -> tuple[str, int]:
    name, _, batch = text.partition(":")
    if name not in zoo.ZOO + zoo.RELATIVES:
        raise argparse.ArgumentTypeError(f"the models are {', '.join(zoo.ZOO + zoo.RELATIVES)}")
    return name, common.positive(batch or "1")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases", nargs="+", type=parse_case, default=[*FLOORS, *RELATIVES], metavar="MODEL:BATCH"
    )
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
