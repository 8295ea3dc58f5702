"""The `ingot` command."""

import json
import os
import pty
import subprocess

import ingot
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.graphs import Graph

QUICK = ["--duration", 0, "--warm-up", 0, "--runs", 25]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    g = Graph()
    hidden, pooled = blocks.encoder(g, layers=1)
    return g.save(tmp_path_factory.mktemp("cli") / "m.onnx", hidden=hidden, pooled=pooled)


@pytest.fixture(scope="module")
def engine(model):
    path = model.with_suffix(".engine")
    assert str(path) in run_ingot("build", model, "-o", path, "--device", "cpu", "-O0").stdout
    return path


def test_version_and_help():
    assert run_ingot("--version").stdout == f"ingot {ingot.__version__}\n"
    assert "--transfers" in run_ingot("bench", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "a command is needed"),
        (["compile"], "compile"),
        (["build", "m.onnx"], "--output is required"),
        (["run", "m.onnx", "--fast"], "--fast"),
        (["run", "m.onnx", "-O3"], "--opt-level"),
        (["run", "m.onnx", "--threads", "0"], "--threads"),
        (["run", "m.onnx", "--top", "3"], "--labels"),
        (["run", "m.onnx", "--shape", "1x3"], "--shape takes"),
        (["run", "m.onnx", "--shape", "x=1x-3"], "--shape takes"),
        (["run", "m.onnx", "--shape", "x=1:2"], "--shape takes"),
        (["run", "m.onnx", "--shape", "x=1", "--shape", "x=2"], "given twice"),
        (["bench", "m.onnx", "--duration", "nan"], "number of seconds"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in ingot_error(*arguments, status=2)


@pytest.mark.parametrize("option", ["--precision=fp16", "-O2", "--shape=ids=1x1:2x2:3x3"])
def test_build_options_are_not_ignored_on_an_engine(engine, option):
    assert "only a model's build takes" in ingot_error("run", engine, option, status=2)


def test_an_engine_is_not_built_again(engine, tmp_path):
    assert "is an engine already" in ingot_error("build", engine, "-o", tmp_path / "again")


@pytest.mark.parametrize("command", ["build", "run"])
def test_outputs_that_cannot_be_written(model, tmp_path, command):
    assert "it is the file being read" in ingot_error(command, model, "-o", model)
    assert "not a regular file" in ingot_error(command, model, "-o", tmp_path)
    assert "folder does not exist" in ingot_error(command, model, "-o", tmp_path / "no" / "out")


def test_made_up_inputs_are_announced_and_repeatable(engine):
    first, second = (run_ingot("run", engine) for _ in range(2))
    assert 'made up: "ids" 1x128, "mask" 1x128' in first.stderr
    assert first.stdout == second.stdout
    assert [line.split()[:3] for line in first.stdout.splitlines()[1:]] == [
        ["hidden", "float32", "1x128x64"],
        ["pooled", "float32", "1x64"],
    ]
    assert "nan" not in first.stdout


def test_one_shape_settles_the_other_inputs(engine):
    assert "3x9x64" in run_ingot("run", engine, "--shape", "mask=3x9").stdout
    assert 'a shape is given for "x"' in ingot_error("run", engine, "--shape", "x=3x9")


def test_shapes_reach_the_engine(model, tmp_path):
    path = tmp_path / "m.engine"
    run_ingot("build", model, "-o", path, "--device=cpu", "--shape", "ids=1x8:2x8:4x8")
    assert json.loads(run_ingot("inspect", path, "--json").stdout)["inputs"][1]["shape"] == [
        "batch",
        8,
    ]
    assert "2x8x64" in run_ingot("run", path).stdout
    assert "batch from 1 to 4" in ingot_error("run", path, "--shape", "ids=5x8")


@pytest.mark.parametrize("with_transfers", [False, True])
def test_bench_as_json(exact_target, model, with_transfers):
    flags = ["--json", "--steps", "-O0", *exact_target.flags] + ["--transfers"] * with_transfers
    report = json.loads(run_ingot("bench", model, "--shape=ids=2x5", *QUICK, *flags).stdout)
    assert (report["runs"], report["transfers_included"]) == (25, with_transfers)
    assert report["inputs"] == {"ids": [2, 5], "mask": [2, 5]}
    latency = report["latency_ms"]
    ranks = [latency[name] for name in ("min", "median", "p90", "p99", "max")]
    assert ranks == sorted(ranks)
    assert report["runs_per_second"] == pytest.approx(1000 / latency["mean"])
    assert "attention" in [step["kind"] for step in report["steps"]]


def test_bench_ranks_kinds_of_step_by_their_time_above_the_floor(exact_target, tmp_path, g):
    x = g.Softmax(g.Sin(g.input(256, 256)))
    path = g.save(tmp_path / "m.onnx", g.MatMul(g.Softmax(g.Sin(x)), g.weights(256, 16)))
    options = ["--steps", "--json", "-O0", *QUICK, *exact_target.flags]
    report = json.loads(run_ingot("bench", path, *options).stdout)
    kinds, steps = report["kinds"], report["steps"]
    assert sorted(kind["kind"] for kind in kinds) == sorted({step["kind"] for step in steps})
    assert len(kinds) > 1
    assert all(0 < step["floor_ms"] <= step["ms"] for step in steps)
    losses = [kind["ms"] - kind["floor_ms"] for kind in kinds]
    assert losses == sorted(losses, reverse=True)
    total = sum(step["ms"] for step in steps)
    for kind in kinds:
        own = [step for step in steps if step["kind"] == kind["kind"]]
        assert kind["steps"] == len(own)
        for key in ("ms", "floor_ms"):
            assert kind[key] == pytest.approx(sum(step[key] for step in own))
        assert kind["slow"] == (kind["ms"] > max(0.1 * total, 3 * kind["floor_ms"]))


def test_bench_as_text(engine):
    text = run_ingot("bench", engine, "--steps", *QUICK).stdout
    for word in ["min", "mean", "median", "p90", "p99", "max", "runs/s", "not included", "Share"]:
        assert word in text
    assert "Times the floor" in text


def test_inspect_agrees_with_python(model, engine):
    expected = ingot.load(engine).inspect()
    assert json.loads(run_ingot("inspect", engine, "--json").stdout) == expected
    assert (
        json.loads(run_ingot("inspect", model, "--json", "-O0", "--device=cpu").stdout) == expected
    )
    assert "[batch, length]" in run_ingot("inspect", engine).stdout


def test_a_rewrite_can_be_switched_off(model):
    arguments = ["inspect", model, "-O0", "--device=cpu"]
    assert "recognize-gelu" in run_ingot(*arguments).stdout
    assert "recognize-gelu" not in run_ingot(*arguments, "--disable-rewrite=recognize-gelu").stdout


def test_progress_is_for_terminals(model, tmp_path):
    arguments = ["build", model, "-o", tmp_path / "m.engine", "--device=cpu", "-O0", "--no-cache"]
    assert run_ingot(*arguments).stderr == ""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run(["ingot", *arguments], stderr=terminal, check=True)
        assert b"importing" in os.read(screen.fileno(), 4096)


def test_names_cannot_steer_the_terminal(tmp_path, g):
    name = "a\x1b[2J\x9b\n"
    model = g.save(tmp_path / "m.onnx", **{name + "y": g.Relu(g.input(name, name=name), name=name)})
    for command in (["run"], ["inspect"], ["bench", "--steps", *QUICK]):
        result = run_ingot(*command, model, "--device=cpu")
        assert r"a\x1b[2J\x9b\x0a" in result.stdout
        assert not {"\x1b", "\x9b"} & set(result.stdout + result.stderr)
