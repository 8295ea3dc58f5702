"""Collects what the workers of a survey or a race found, and keeps its files up to date."""

import argparse
import dataclasses
import functools
import json
from typing import Any

from bench.harness import roofline, workers
from bench.harness.roofline import Breakdown, Roofline
from bench.harness.trial import Measurement

ROOFLINE = "roofline"
STEP_FIELDS = ["name", "kind", "tactic", "summary", "ms", "operations", "bytes_moved", "on_host"]


def roofline_task(args: argparse.Namespace) -> workers.Task:
    return workers.Task(ROOFLINE, functools.partial(roofline.measure, args.device, args.threads))


def progress_line(outcome: workers.Outcome) -> str:
    value = outcome.value
    if isinstance(value, Measurement):
        value = f"{value.ms:.3f} ms, {len(value.steps)} steps, error {value.verdict}"
    elif isinstance(value, tuple):  # The peers' result, and remarks.
        value = ", ".join(
            f"{peer} {value[0].cell(peer)}" for peer in value[0].ms | value[0].problems
        )
    spent = ", ".join(f"{phase} {s:.0f}" for phase, s in outcome.seconds.items() if s >= 3)
    result = f"FAILED in {outcome.problem}" if outcome.problem else value
    return f"{outcome.name}: {result}" + (f" (seconds: {spent})" if spent else "")


class Findings:
    def __init__(self, args: argparse.Namespace, setup: dict[str, str]) -> None:
        self.outcomes: dict[str, workers.Outcome] = {}
        self.breakdowns: dict[str, Breakdown] = {}
        self.roofline: Roofline | None = None
        self._args = args
        self._setup = setup
        self._records: list[str] = []
        self._texts: list[str] = []
        self._write()  # A bad path should fail now, not after minutes.

    def add(self, outcome: workers.Outcome) -> None:
        self.outcomes[outcome.name] = outcome
        if outcome.name == ROOFLINE:
            self.roofline = outcome.value
        for name, known in self.outcomes.items():
            is_new = isinstance(known.value, Measurement) and name not in self.breakdowns
            if is_new and self.roofline:
                self.breakdowns[name] = Breakdown(known.value, self.roofline)
                self._texts.append(self.breakdowns[name].text(name))
        if outcome.problem:
            self._texts.append(f"# {outcome.name} FAILED in {outcome.problem}\n{outcome.output}\n")
        self._records.append(json.dumps(_record(outcome)))
        self._write()  # A run that is cut short keeps what it has.

    def problems(self) -> dict[str, str]:
        """By task. A wrong result is one."""
        found = {}
        for name, outcome in self.outcomes.items():
            if outcome.problem:
                found[name] = outcome.problem
            elif isinstance(outcome.value, Measurement) and not outcome.value.verdict.passed:
                found[name] = f"WRONG: error {outcome.value.verdict}"
        return found

    def seconds_by_phase(self) -> str:
        totals: dict[str, float] = {}
        for outcome in self.outcomes.values():
            for phase, seconds in outcome.seconds.items():
                totals[phase] = totals.get(phase, 0) + seconds
        longest = sorted(totals.items(), key=lambda item: -item[1])[:9]
        return "Workers' seconds: " + ", ".join(f"{phase} {s:.0f}" for phase, s in longest) + "."

    def _write(self) -> None:
        if self._args.json:
            tasks = ",\n".join(self._records)
            setup = json.dumps(self._setup)
            self._args.json.write_text(f'{{"setup": {setup}, "tasks": [\n{tasks}\n]}}\n')
        if self._args.steps:
            self._args.steps.write_text("".join(self._texts))


def _record(outcome: workers.Outcome) -> dict[str, Any]:
    """Step times are as they were measured, with the timer's overhead."""
    record = dataclasses.asdict(outcome)
    if isinstance(outcome.value, Measurement):
        steps = record["value"]["steps"]
        for step in steps:
            step.update(name=step["name"][-60:], summary=step["summary"][:160])
        record["value"]["steps"] = [{key: step[key] for key in STEP_FIELDS} for step in steps]
    return record
