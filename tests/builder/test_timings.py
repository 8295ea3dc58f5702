"""Timings: shared between models, exported, bounded by a budget and kept after Ctrl-C."""

import json
import logging
import math
import os
import re
import signal
import subprocess
import sys

import ingot
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.targets import CPU, onnx_runtime


def convolutions(g, widths=(16, 24, 32, 40)):
    x, channels = g.input(1, 16, 14, 14), 16
    for width in widths:
        x, channels = g.Relu(blocks.conv(g, x, channels, width)), width
    return x


@pytest.fixture
def model(cache, tmp_path, g):
    return g.save(tmp_path / "m.onnx", convolutions(g))


def build(model, *flags, **options):
    """The engine file's bytes, and the log. At -O1, some CPUs would have nothing to time."""
    path = model.with_suffix(".engine")
    result = run_ingot(
        "build", model, "-o", path, "--device", "cpu", "-O2", "-v", *flags, **options
    )
    return path.read_bytes(), result.stderr


def steps_timed(model, *flags):
    return build(model, *flags)[1].count("ingot: timed ")


def import_lines(model, lines):
    path = model.with_name("timings.txt")
    path.write_text("\n".join(lines))
    return run_ingot("cache", "import", path)


def test_only_an_edited_layer_is_timed_again(model):
    assert steps_timed(model) == 4
    g = Graph(seed=1)
    assert steps_timed(g.save(model, convolutions(g))) == 0
    g = Graph()
    assert steps_timed(g.save(model, convolutions(g, (16, 24, 32, 48)))) == 1


def test_beside_a_competing_process_a_timing_is_either_kept_or_reported(model):
    in_bursts = "import time\nwhile True: sum(range(10**6)); time.sleep(0.01)"
    with subprocess.Popen([sys.executable, "-c", in_bursts]) as competitor:
        try:
            log = build(model)[1]
        finally:
            competitor.kill()
    assert log.count("ingot: timed ") == 4
    unsettled = re.search(r"(\d+) of 4 timings did not settle", log)
    assert steps_timed(model) == (int(unsettled[1]) if unsettled else 0)


@pytest.mark.parametrize("network", [blocks.classifier, blocks.encoder])
def test_exported_timings_give_the_same_file_whatever_the_heap_held(model, network):
    g = Graph()
    g.save(model, *network(g))
    expected, _ = build(model)
    lines = run_ingot("cache", "export").stdout.splitlines()
    assert lines[0] == "ingot-timings 1"
    for filling in ("1", "170"):
        run_ingot("cache", "clear")
        assert import_lines(model, lines).stdout.startswith(f"Imported {len(lines) - 2} timing")
        content, log = build(model, env={**os.environ, "MALLOC_PERTURB_": filling})
        assert "timed" not in log
        assert "comes from the cache" not in log
        assert content == expected


def edit_first_timing(model, edit):
    build(model)
    heading, _, line, *_ = run_ingot("cache", "export").stdout.splitlines()
    return import_lines(model, [heading, "\t".join(edit(*line.split("\t")))])


def test_an_imported_timing_replaces_the_cached_choice_and_keeps_its_warning(model):
    chosen = []

    def choose_another(tactic, fallback, _, key):
        chosen.append(next(name for name in key.split("|")[3:] if name != tactic))
        return chosen[0], fallback, tactic, key

    edit_first_timing(model, choose_another)
    logs = [build(model)[1] for _ in range(2)]
    assert ["comes from the cache" in log for log in logs] == [False, True]
    assert all("was dropped, because its result is off" in log for log in logs)
    steps = json.loads(run_ingot("inspect", model.with_suffix(".engine"), "--json").stdout)["steps"]
    assert chosen in [step["tactics"] for step in steps]


def test_spaces_at_the_ends_of_lines_do_not_matter(model, tmp_path):
    build(model)
    exported = run_ingot("cache", "export").stdout
    run_ingot("cache", "clear")
    (tmp_path / "t").write_bytes(exported.replace("\n", " \t \r\n  \n").encode())
    run_ingot("cache", "import", tmp_path / "t")
    assert run_ingot("cache", "export").stdout == exported


def test_a_timing_that_names_no_tactic_is_made_again(model):
    edit_first_timing(model, lambda _, *rest: ("warp_drive", *rest))
    log = build(model)[1]
    assert 'names "warp_drive", which does not fit' in log
    assert log.count("ingot: timed ") == 1


def test_timings_of_another_build_are_pointed_out(model):
    result = edit_first_timing(model, lambda *fields: (*fields[:3], "x" + fields[3]))
    assert "1 of the timings come from another build" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the first line is"),
        ("ingot-timings 2\n", '"ingot-timings 2"'),
        ("ingot-timings 1\na\t\t\tkey\nb\tkey\n", "line 3"),
    ],
)
def test_bad_timings_import_nothing(cache, tmp_path, content, message):
    (tmp_path / "t").write_text(content)
    assert message in ingot_error("cache", "import", tmp_path / "t")
    assert not cache.exists()


def test_a_spent_budget_gives_a_right_engine_that_is_not_cached(model, cache, caplog):
    g = Graph()
    network = g.model(convolutions(g))
    with caplog.at_level(logging.WARNING):
        engine = ingot.build(network, "cpu", opt_level=2, time_budget_seconds=0)
    assert "the time budget ran out with 4 of 4 timings left" in caplog.text
    feed = g.feed()
    CPU.compare(engine.run(feed), onnx_runtime(network)(feed))
    assert not list(cache.glob("*/*"))
    assert steps_timed(model, "--time-budget", "1e30") == 4
    run_ingot("cache", "clear", "engines")
    assert "ran out" not in build(model, "--time-budget", "0")[1]


@pytest.mark.parametrize("seconds", [-1, math.nan, "soon"])
def test_a_budget_that_makes_no_sense(model, seconds):
    with pytest.raises(ingot.Error, match="time_budget_seconds must be a number of seconds"):
        ingot.build(model, time_budget_seconds=seconds)
    assert "--time-budget" in ingot_error("run", model, f"--time-budget={seconds}", status=2)


PYTHON_BUILD = """
import logging, signal, sys, ingot
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(level=logging.DEBUG)
ingot.build(sys.argv[1], "cpu", opt_level=2)
"""


@pytest.mark.parametrize("caller", ["python", "command"])
def test_ctrl_c_stops_a_build_and_keeps_its_timings(cache, tmp_path, g, caller):
    widths = range(17, 81)
    model = g.save(tmp_path / "m.onnx", convolutions(g, widths))
    command = {
        "python": [sys.executable, "-c", PYTHON_BUILD, model],
        "command": [
            "env",
            "--default-signal=INT",
            "ingot",
            "inspect",
            model,
            "--device",
            "cpu",
            "-O2",
            "-v",
        ],
    }[caller]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for _ in range(2):
            assert "timed " in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert not list(cache.glob("engines/*"))
    assert 0 < steps_timed(model) < len(widths)


def test_ctrl_c_is_not_lost_in_a_log_handler(model, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(logging.getLogger("ingot"), "warning", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            ingot.build(model, "cpu", "fp16", cache=False)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_warning_that_no_default_size_fits_names_the_axis(g, caplog):
    rows = g.Reshape(g.input(2, "length"), [2, -1, 11])
    CPU.build(g.model(rows @ g.weights(11, 3)), opt_level=1)
    assert 'none of the default sizes for axis 1 (length) of input "x"' in caplog.text


def test_an_axis_that_must_have_one_size_is_tuned_at_it(g, caplog):
    CPU.build(g.model(g.input("n", "width") @ g.weights(11, 3)), opt_level=1)
    assert "no tactics are timed" not in caplog.text
