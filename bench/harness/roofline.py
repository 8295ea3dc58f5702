"""The least time that a step could take, and a model's time by kind of step against that floor."""

import collections
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from bench.harness import contest, machine
from bench.harness.cuda_graphs import GraphTimer
from bench.harness.trial import Measurement
from bench.harness.workers import Access, Link

# On an H100 a dependent step of a CUDA graph takes 0.8 to 1.2 microseconds, however small it is.
GPU_STEP_MS = 0.001
# A kind of step is a cliff if it takes over this share of a model's time, this far from its floor.
CLIFF_SHARE = 0.1
CLIFF_RATIO = 3.0
SLOWEST_STEPS = 12

Step = dict[str, Any]


@dataclass(frozen=True)
class Roofline:
    operations_per_second: float
    bytes_per_second: float
    step_ms: float = 0.0

    def floor_ms(self, step: Step) -> float:
        computing = step["operations"] / self.operations_per_second
        moving = step["bytes_moved"] / self.bytes_per_second
        return float(max(1e3 * computing, 1e3 * moving, self.step_ms))

    def __str__(self) -> str:
        rate, bandwidth = self.operations_per_second / 1e12, self.bytes_per_second / 1e9
        return f"Floors are for {rate:.3g} TFLOP/s and {bandwidth:.0f} GB/s."


def measure(device: str, threads: int, link: Link) -> Roofline:
    """From a large copy and a large product, neither of them Ingot's."""
    link.phase("measuring the roofline")
    if device == "cpu":
        torch.set_num_threads(threads)
        source, target = torch.ones(2**26), torch.ones(2**26)
        with link.turn(Access.ALONE):
            # In place, since a copy's writes may or may not first read their cache lines.
            ms = min(contest.time_block(functools.partial(target.add_, source)))
            return Roofline(1e9 * machine.peak_gflops(threads), 3e3 * source.nbytes / ms)
    size = 8192
    timer = GraphTimer()
    with link.turn(Access.SHARED):
        a, b = torch.randn(2, size, size, dtype=torch.float16, device="cuda")
        source, target = torch.randn(2, 2**28, device="cuda")
        multiply, copy = functools.partial(torch.mm, a, b), functools.partial(target.copy_, source)
        timer.warm_up(multiply)
    with link.turn(Access.ALONE):
        product_ms = min(timer.time_replays(multiply, 5) for _ in range(5))
        copy_ms = min(timer.time_replays(copy, 5) for _ in range(5))
    return Roofline(2e3 * size**3 / product_ms, 2e3 * source.nbytes / copy_ms, GPU_STEP_MS)


@dataclass(frozen=True)
class Kind:
    """All of one model's steps of one kind."""

    name: str
    count: int
    ms: float
    floor_ms: float
    share: float

    @property
    def ratio(self) -> float:
        return self.ms / max(self.floor_ms, 1e-9)

    @property
    def share_above_floor(self) -> float:
        return self.share * (1 - self.floor_ms / self.ms) if self.ms else 0.0

    @property
    def is_cliff(self) -> bool:
        return self.share > CLIFF_SHARE and self.ratio > CLIFF_RATIO

    def __str__(self) -> str:
        return f"{self.name} {self.share:.0%} at {self.ratio:.1f}x"


def timer_overhead_ms(steps: Sequence[Step], run_ms: float, step_ms: float) -> float:
    """What timing the steps one by one added to each of them.

    On a GPU an event stands between the steps, so their sum exceeds a run. Part of that excess
    is lost overlap, so no more is blamed on the events than the shortest steps could hold.
    """
    times = sorted(step["ms"] for step in steps)
    excess = (sum(times) - run_ms) / len(times)
    return float(max(0.0, min(excess, times[len(times) // 10] - step_ms)))


class Breakdown:
    """Where one model's time goes."""

    def __init__(self, measurement: Measurement, roofline: Roofline) -> None:
        self._run_ms = measurement.ms
        given = measurement.steps
        self.overhead_ms = 0.0
        if roofline.step_ms:
            self.overhead_ms = timer_overhead_ms(given, measurement.ms, roofline.step_ms)
        self.steps = []
        for step in given:
            ms = max(step["ms"] - self.overhead_ms, min(step["ms"], roofline.step_ms))
            # A step beats the roofline when its operands are in a cache, or it skips some of them.
            self.steps.append({**step, "ms": ms, "floor_ms": min(ms, roofline.floor_ms(step))})
        self.copies = sum(step["kind"] == "copy" for step in given)
        self.host_steps = sum(step["on_host"] for step in given)

        by_kind = collections.defaultdict(list)
        for step in self.steps:
            by_kind["host" if step["on_host"] else step["kind"]].append(step)
        total = _total(self.steps, "ms")
        kinds = [
            Kind(name, len(of), _total(of, "ms"), _total(of, "floor_ms"), _total(of, "ms") / total)
            for name, of in by_kind.items()
        ]
        self.kinds = sorted(kinds, key=lambda kind: -kind.share_above_floor)

    def text(self, title: str) -> str:
        """Its kinds, and the steps that lose most. Steps that are alike share a line."""
        ms, floor = _total(self.steps, "ms"), _total(self.steps, "floor_ms")
        lines = [
            f"# {title}: {self._run_ms:.3f} ms a run, {ms:.3f} step by step, floor {floor:.3f}",
            f"  {len(self.steps)} steps, {self.copies} copies, {self.host_steps} on the host.",
            f"  {1e3 * self.overhead_ms:.1f} us of timer overhead is taken off each step.",
            f"{'ms':>9} {'floor':>9} {'count':>5}",
        ]
        for kind in self.kinds:
            mark = "  CLIFF" * kind.is_cliff
            lines.append(f"{kind.ms:9.4f} {kind.floor_ms:9.4f} {kind.count:5}  {kind}{mark}")
        alike = collections.defaultdict(list)
        for step in self.steps:
            alike[step["kind"], step["tactic"], step["summary"]].append(step)
        lines.append("  Slowest steps:")
        losses = sorted(alike.items(), key=lambda g: _total(g[1], "floor_ms") - _total(g[1], "ms"))
        for (name, tactic, summary), group in losses[:SLOWEST_STEPS]:
            times = f"{_total(group, 'ms'):9.4f} {_total(group, 'floor_ms'):9.4f} {len(group):5}"
            lines.append(f"{times}  {name:<12} {tactic:<24} {summary[:160]}  ({group[0]['name']})")
        return "\n".join(lines) + "\n\n"


def _total(steps: Sequence[Step], key: str) -> float:
    return float(sum(step[key] for step in steps))
