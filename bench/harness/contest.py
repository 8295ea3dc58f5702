"""Times contenders in turn on one case, and scores them against the peers."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bench.harness import common

WARM_UP_SECONDS = 0.1
BLOCK_SECONDS = 0.3


@dataclass
class Result:
    """One model at one batch size. The dictionaries are keyed by contender."""

    model: str
    batch: int
    ms: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def attempt(self, contender: str) -> Iterator[None]:
        """Records why a contender drops out and lets the others go on."""
        try:
            yield
        except Exception as error:
            self.drop(contender, error)

    def drop(self, contender: str, error: Exception) -> None:
        outcome = "skipped" if isinstance(error, ImportError) else "FAILED"
        self.problems[contender] = f"{outcome}: {common.describe(error)}"

    def cell(self, contender: str) -> str:
        if contender in self.ms:
            return f"{self.ms[contender]:.3f}"
        return self.problems.get(contender, "n/a").partition(":")[0]

    def ratio(self, contender: str, peers: Iterable[str]) -> float | None:
        """The best peer's time over the contender's: above 1, the contender is faster."""
        times = [self.ms[peer] for peer in peers if peer in self.ms]
        return min(times) / self.ms[contender] if times and contender in self.ms else None

    def notes(self) -> list[str]:
        return [
            f"{self.model}, batch {self.batch}: {contender} {problem}"
            for contender, problem in self.problems.items()
        ]

    def __str__(self) -> str:
        times = ", ".join(f"{contender} {ms:.3f} ms" for contender, ms in self.ms.items())
        return "\n".join([f"{self.model}, batch {self.batch}: {times or '-'}", *self.notes()])


def alternate(result: Result, blocks: Mapping[str, Callable[[], list[float]]], rounds: int) -> None:
    """Runs each contender's block of timings once a round, and records the medians."""
    names = list(blocks)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            if name not in result.problems:
                with result.attempt(name):
                    samples[name] += blocks[name]()
        names = names[1:] + names[:1]  # Nobody always gets the coolest chip.
    for name, times in samples.items():
        if name not in result.problems:
            result.ms[name] = statistics.median(times)


def wait_until_idle() -> None:
    """Waits for the last contender's threads to stop spinning, or they would slow the next."""
    pause = 0.05
    for _ in range(100):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < 0.1 * pause:
            return
    common.log("warning: some threads never went idle, so these times are not fair")


def time_runs(run: Callable[[], object], seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def time_block(run: Callable[[], object]) -> list[float]:
    wait_until_idle()
    time_runs(run, WARM_UP_SECONDS, at_least=1)
    return time_runs(run, BLOCK_SECONDS, at_least=3)


def geometric_mean(ratios: Sequence[float | None]) -> float | None:
    """None if any case has no ratio, since a mean of the rest could flatter."""
    known = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(known) if len(known) == len(ratios) else None


def format_ratio(ratio: float | None) -> str:
    return "skipped" if ratio is None else f"{ratio:.2f}x"


def meets(what: str, ratio: float | None, target: float) -> bool:
    """Prints and returns whether a target is met. One that was not measured is not."""
    met = ratio is not None and ratio >= target
    print(f"- {what}: {format_ratio(ratio)}; target {target:.2f}x {'met' if met else 'NOT MET'}")
    return met
