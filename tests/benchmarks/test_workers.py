"""The scheduler that the survey and the race run their models in."""

import multiprocessing
import os
import time

import pytest

from bench.harness import workers
from bench.harness.workers import Access, Limits, Task

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def outcomes_of(tasks, jobs=4, seconds=600, turn_seconds=600):
    limits = Limits(jobs, time.monotonic() + seconds, 600, turn_seconds)
    outcomes = workers.run([Task(name, run) for name, run in tasks.items()], limits)
    return {outcome.name: outcome for outcome in outcomes}


def test_a_task_that_fails_in_its_turn_costs_the_others_nothing():
    def in_turn(action):
        def run(link):
            link.phase("timing")
            with link.turn(Access.ALONE):
                return action()

        return run

    tasks = {"raises": lambda: 1 / 0, "crashes": lambda: os._exit(7), "returns": lambda: 42}
    found = outcomes_of({name: in_turn(action) for name, action in tasks.items()})
    assert found["raises"].problem.startswith("timing: ZeroDivisionError")
    assert "Traceback" in found["raises"].output
    assert found["crashes"].problem == "timing: it died with status 7"
    assert (found["returns"].value, found["returns"].problem) == (42, "")

    found = outcomes_of({"hangs": in_turn(lambda: time.sleep(600))}, turn_seconds=0.1)
    assert found["hangs"].problem == "timing: its turn took over 0.1 s"


def test_the_deadline_ends_what_runs_and_reports_what_never_started():
    found = outcomes_of(dict.fromkeys("ab", lambda link: time.sleep(600)), jobs=1, seconds=0.3)
    assert found["a"].problem == "starting: not done by the deadline"
    assert found["b"].problem == "not started by the deadline"


def test_an_exclusive_turn_overlaps_no_other():
    def task(access):
        def run(link):
            with link.turn(access):
                start = time.monotonic()
                time.sleep(0.05)
                return start, time.monotonic()

        return run

    accesses = {
        "a": Access.SHARED,
        "b": Access.EXCLUSIVE,
        "c": Access.EXCLUSIVE,
        "d": Access.SHARED,
    }
    found = outcomes_of({name: task(access) for name, access in accesses.items()})
    for name in "bc":
        start, end = found[name].value
        others = [outcome.value for other, outcome in found.items() if other != name]
        assert all(their_end <= start or end <= their_start for their_start, their_end in others)


def test_the_others_stand_still_while_one_is_alone():
    count, is_done = multiprocessing.RawValue("q"), multiprocessing.RawValue("b")

    def counts(link):
        while not is_done.value:
            count.value += 1
            time.sleep(0.001)

    def watches(link):
        while not count.value:
            time.sleep(0.001)
        with link.turn(Access.ALONE):
            before = count.value
            time.sleep(0.2)
            is_done.value = True
            return count.value - before

    found = outcomes_of({"counts": counts, "watches": watches})
    assert found["watches"].value <= 1  # A signal takes a moment to arrive.
    assert found["counts"].problem == ""
