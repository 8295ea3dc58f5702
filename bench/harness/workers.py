"""Runs tasks in parallel processes, and gives each the device to itself while it times something.

The parent hands out the turns, so a worker that hangs or crashes cannot keep one. Linux only.
"""

import collections
import contextlib
import ctypes
import enum
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing import connection
from pathlib import Path
from typing import Any

from bench.harness.common import describe

PR_SET_PDEATHSIG = 1
POLL_SECONDS = 0.05


class Access(enum.Enum):
    """What a turn asks for."""

    # Work on the device that is not timed. It excludes only an EXCLUSIVE turn.
    SHARED = enum.auto()
    # No other worker uses the device, but they go on with their work on the host.
    EXCLUSIVE = enum.auto()
    # All other workers are stopped.
    ALONE = enum.auto()


@dataclass(frozen=True)
class Limits:
    jobs: int
    # By time.monotonic(). What is not done by then is reported as such.
    deadline: float
    # For one phase of a task, and for one turn. Time spent waiting or stopped does not count.
    phase_seconds: float
    turn_seconds: float
    # Cores that are kept free for the holder of an EXCLUSIVE turn.
    reserved_cores: int = 0
    start_method: str = "fork"


class Link:
    """A worker's line to the parent."""

    def __init__(self, pipe: connection.Connection, number: int, reserved_cores: int) -> None:
        self._pipe = pipe
        self._number = number
        cores = sorted(os.sched_getaffinity(0))
        self._all_cores = cores
        self._common_cores = cores[: len(cores) - reserved_cores]
        self._turn_cores = cores[len(cores) - reserved_cores :] or cores
        os.sched_setaffinity(0, self._common_cores)

    def phase(self, name: str) -> None:
        """Names what the worker does next, for the record of its time and of any failure."""
        self._pipe.send(("phase", name))

    @contextlib.contextmanager
    def turn(self, access: Access) -> Iterator[None]:
        self._pipe.send(("request", access))
        self._pipe.recv()
        try:
            with _on_cores(self._all_cores if access is Access.SHARED else self._turn_cores):
                yield
        finally:
            self._pipe.send(("release", None))

    def few_cores(self, count: int) -> contextlib.AbstractContextManager[None]:
        """Keeps a pool that would start a thread for every core from crowding the others out."""
        cores = self._common_cores
        return _on_cores([cores[(count * self._number + i) % len(cores)] for i in range(count)])


@contextlib.contextmanager
def _on_cores(cores: Sequence[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass(frozen=True)
class Task:
    name: str
    run: Callable[[Link], Any]


@dataclass
class Outcome:
    name: str
    value: Any = None
    # Empty if the task returned.
    problem: str = ""
    # By phase.
    seconds: dict[str, float] = field(default_factory=dict)
    # After a problem, the end of what the worker printed.
    output: str = ""


def _work(pipe: connection.Connection, task: Task, number: int, limits: Limits, log: Path) -> None:
    os.setpgid(0, 0)  # Its own children are then stopped and killed with it.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    try:
        pipe.send(("result", task.run(Link(pipe, number, limits.reserved_cores))))
    except Exception as error:
        os.write(descriptor, traceback.format_exc().encode())
        pipe.send(("error", describe(error)))


class _Worker:
    def __init__(self, task: Task, number: int, limits: Limits, logs: Path) -> None:
        self.name = task.name
        self.phase = "starting"
        self.wants: Access | None = None
        self.holds: Access | None = None
        self.turns_taken = 0
        self.seconds_in_phase = 0.0
        self.seconds_in_turn = 0.0
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._log = logs / f"{number}.log"
        self._log.touch()
        context: Any = multiprocessing.get_context(limits.start_method)
        self.pipe, theirs = context.Pipe()
        arguments = (theirs, task, number, limits, self._log)
        self.process = context.Process(target=_work, args=arguments)
        self.process.start()
        theirs.close()  # Or the worker's death would not close the pipe.

    def signal(self, number: int) -> None:
        for send in (os.kill, os.killpg):  # It may not have made its group yet.
            with contextlib.suppress(ProcessLookupError):
                send(self.process.pid, number)

    def finish(self, value: Any, problem: str) -> Outcome:
        self.signal(signal.SIGKILL)
        self.pipe.close()
        output = self._log.read_text(errors="replace")[-3000:] if problem else ""
        seconds = {phase: round(spent, 1) for phase, spent in self.seconds.items()}
        problem = problem and f"{self.phase}: {problem}"
        return Outcome(self.name, value, problem, seconds, output)


class _Scheduler:
    def __init__(self, tasks: Sequence[Task], limits: Limits, logs: Path) -> None:
        self._limits = limits
        self._logs = logs
        self._pending = collections.deque(enumerate(tasks))
        self._workers: list[_Worker] = []
        self._queue: list[_Worker] = []
        self._dying: list[_Worker] = []
        self._alone: _Worker | None = None

    def run(self) -> Iterator[Outcome]:
        before = time.monotonic()
        try:
            while (self._pending or self._workers) and before < self._limits.deadline:
                self._start_workers()
                self._grant_turns()
                # A stopped worker may have sent only half of a message.
                listened = [self._alone] if self._alone else list(self._workers)
                ready = connection.wait([worker.pipe for worker in listened], POLL_SECONDS)
                now = time.monotonic()
                self._count_time(now - before)
                before = now
                for worker in listened:
                    outcome = self._receive(worker) if worker.pipe in ready else self._check(worker)
                    if outcome:
                        yield outcome
            yield from [self._end(w, problem="not done by the deadline") for w in self._workers[:]]
            for _, task in self._pending:
                yield Outcome(task.name, problem="not started by the deadline")
        finally:
            for worker in self._workers:
                worker.signal(signal.SIGKILL)
            for worker in self._workers + self._dying:
                worker.process.join()

    def _start_workers(self) -> None:
        """A worker that waits for a turn frees its core, but not its memory."""
        jobs = self._limits.jobs
        while self._pending and not self._alone:
            if len(self._workers) - len(self._queue) >= jobs or len(self._workers) >= 2 * jobs:
                return
            number, task = self._pending.popleft()
            self._workers.append(_Worker(task, number, self._limits, self._logs))

    def _grant_turns(self) -> None:
        """Those nearest their end go first, so that a deadline leaves few tasks half done."""
        self._dying = [worker for worker in self._dying if worker.process.is_alive()]
        held = {worker.holds for worker in self._workers + self._dying} - {None}
        if not self._queue or held - {Access.SHARED}:
            return
        first = max(self._queue, key=lambda worker: worker.turns_taken)
        if first.wants is Access.SHARED:
            for worker in [worker for worker in self._queue if worker.wants is Access.SHARED]:
                self._grant(worker)
        elif first.wants is Access.EXCLUSIVE and not held:
            self._grant(first)
        elif first.wants is Access.ALONE and not self._dying:  # Their GPU contexts must be gone.
            self._alone = first
            self._signal_others(first, signal.SIGSTOP)
            self._grant(first)

    def _grant(self, worker: _Worker) -> None:
        self._queue.remove(worker)
        worker.holds, worker.wants = worker.wants, None
        worker.turns_taken += 1
        worker.seconds_in_turn = 0
        with contextlib.suppress(OSError):  # Its death shows when its pipe is read.
            worker.pipe.send("go")

    def _signal_others(self, worker: _Worker, number: int) -> None:
        for other in self._workers:
            if other is not worker:
                other.signal(number)

    def _resume_after(self, worker: _Worker) -> None:
        if worker is self._alone:
            self._alone = None
            self._signal_others(worker, signal.SIGCONT)

    def _count_time(self, seconds: float) -> None:
        for worker in self._workers:
            if worker.wants or self._alone not in (None, worker):
                worker.seconds["waiting"] += seconds
            else:
                worker.seconds[worker.phase] += seconds
                worker.seconds_in_phase += seconds
                worker.seconds_in_turn += seconds

    def _check(self, worker: _Worker) -> Outcome | None:
        if worker.holds and worker.seconds_in_turn > self._limits.turn_seconds:
            return self._end(worker, problem=f"its turn took over {self._limits.turn_seconds:g} s")
        if worker.seconds_in_phase > self._limits.phase_seconds:
            return self._end(worker, problem=f"it took over {self._limits.phase_seconds:g} s")
        return None

    def _receive(self, worker: _Worker) -> Outcome | None:
        try:
            kind, content = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(5)
            return self._end(worker, problem=f"it died with status {worker.process.exitcode}")
        if kind == "result":
            return self._end(worker, value=content)
        if kind == "error":
            return self._end(worker, problem=content)
        if kind == "phase":
            worker.phase, worker.seconds_in_phase = content, 0
        elif kind == "request":
            worker.wants = content
            self._queue.append(worker)
        else:
            worker.holds = None
            self._resume_after(worker)
        return None

    def _end(self, worker: _Worker, value: Any = None, problem: str = "") -> Outcome:
        self._workers.remove(worker)
        self._dying.append(worker)
        if worker in self._queue:
            self._queue.remove(worker)
        self._resume_after(worker)
        return worker.finish(value, problem)


def run(tasks: Sequence[Task], limits: Limits) -> Iterator[Outcome]:
    """Starts the tasks in order, and yields one outcome for each as it ends."""
    with tempfile.TemporaryDirectory(prefix="ingot-workers-") as logs:
        yield from _Scheduler(tasks, limits, Path(logs)).run()
