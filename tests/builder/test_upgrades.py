"""What release 0.1.0 stored opens whole, and keeps its tuning."""

import json
import logging
import platform
from pathlib import Path

import ingot
import numpy as np
import pytest

from support.command import run_ingot
from support.targets import Target, step_kinds

RELEASE = Path(__file__).parents[1] / "fixtures" / "0.1.0"
CURRENT_NAMES = {
    "lanes": "depthwise",
    "plain_64": "simt_64",
    "attention_plain": "attention_simt",
    "_turns": "_pingpong",
    "_joint_shared": "_cooperative_multicast",
    "_split2": "_splitk2",
}
TUNED_KINDS = ("conv", "chain", "depthwise", "linear", "attention")


@pytest.fixture(autouse=True)
def portable(cache, monkeypatch):
    """The one instruction set that every CPU has."""
    monkeypatch.setenv("INGOT_CPU_ISA", "portable")


def current_name(tactic):
    for former, current in CURRENT_NAMES.items():
        tactic = tactic.replace(former, current)
    return tactic


def assert_has_tactics(engine, listing):
    stored = json.loads((RELEASE / listing).read_text())
    expected = {
        step: [current_name(tactic) for tactic in tactics]
        for step, tactics in stored.items()
        if step.startswith(TUNED_KINDS)
    }
    actual = {f"{s['kind']} {s['name']}": s["tactics"] for s in engine.inspect()["steps"]}
    assert expected
    assert {step: actual.get(step) for step in expected} == expected


def assert_gives_outputs(engine, stem, precision="fp32"):
    feed, expected = (dict(np.load(RELEASE / f"{stem}.{side}puts.npz")) for side in ("in", "out"))
    Target(engine.device, precision).compare(engine.run(feed), expected)


def test_a_plan_that_the_description_leaves_out_keeps_its_tactics():
    for _ in ("made", "cached"):
        engine = ingot.load(RELEASE / "cpu.engine")
        assert_has_tactics(engine, "cpu.portable.json")
        assert_gives_outputs(engine, "cpu")


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the plan is for AVX2")
def test_the_described_plan_keeps_its_tactics(monkeypatch):
    monkeypatch.setenv("INGOT_CPU_ISA", "avx2")
    engine = ingot.load(RELEASE / "cpu.engine")
    if engine.inspect()["target"] != "avx2":
        pytest.skip("this CPU does not have AVX2")
    assert_has_tactics(engine, "cpu.avx2.json")
    assert_gives_outputs(engine, "cpu")


def test_a_spelt_out_norm_reaches_its_kernel_unless_the_load_is_strict():
    for strict in (False, True):
        engine = ingot.load(RELEASE / "cpu.engine", strict=strict)
        assert ("rms_norm" in step_kinds(engine)) != strict
        assert_gives_outputs(engine, "cpu")


def test_adding_a_plan_leaves_the_others_their_tuning(nvrtc, tmp_path):
    path = tmp_path / "m.engine"
    run_ingot("add-plan", RELEASE / "int8.engine", "-o", path, "--arch", "sm_80", "-O0")
    assert_has_tactics(ingot.load(path, "cpu", strict=True), "int8.portable.json")


def test_a_plan_that_is_kept_whole_is_good_enough_for_a_strict_load(caplog):
    with caplog.at_level(logging.WARNING):
        engine = ingot.load(RELEASE / "int8.engine", strict=True)
    assert not caplog.text
    assert_gives_outputs(engine, "int8")


def test_a_calibration_cache_gives_the_same_engine():
    ranges = RELEASE / "int8.calibration.txt"
    engine = ingot.build(RELEASE / "int8.onnx", "cpu", "int8", calibration_data=ranges)
    assert engine.calibration_cache() == ranges.read_text()
    assert_gives_outputs(engine, "int8")


@pytest.mark.gpu
def test_a_gpu_plan_keeps_its_tactics():
    engine = ingot.load(RELEASE / "sm_90.engine", "cuda")
    assert_gives_outputs(engine, "sm_90", "fp16")
    if engine.inspect()["target"] == "sm_90":
        assert_has_tactics(engine, "sm_90.sm_90.json")


def build_cpu_model(caplog, **options):
    """The engine, and the log's line for each step that was timed."""
    caplog.clear()
    with caplog.at_level(logging.DEBUG):
        engine = ingot.build(RELEASE / "cpu.onnx", "cpu", threads=2, **options)
    return engine, [line for line in caplog.messages if line.startswith("timed ")]


@pytest.fixture
def timings(tmp_path, caplog):
    """The release's, as if they had been taken on this machine."""
    build_cpu_model(caplog, opt_level=2)
    here = run_ingot("cache", "export").stdout.splitlines()[-1].split("|")[1]
    run_ingot("cache", "clear")
    text = (RELEASE / "cpu.timings.txt").read_text()
    return text.replace(text.splitlines()[-1].split("|")[1], here)


def import_timings(text, tmp_path):
    (tmp_path / "timings.txt").write_text(text)
    return run_ingot("cache", "import", tmp_path / "timings.txt").stdout


def test_timings_are_imported_whole(tmp_path):
    text = (RELEASE / "cpu.timings.txt").read_text()
    lines = text.splitlines()[2:]
    for _ in range(2):
        assert import_timings(text, tmp_path).startswith(f"Imported {len(lines)} timings")
    assert run_ingot("cache", "export").stdout.splitlines()[2:] == lines


def test_timings_choose_the_tactics(timings, tmp_path, caplog):
    import_timings(timings, tmp_path)
    for opt_level in (1, 2):
        engine, timed = build_cpu_model(caplog, opt_level=opt_level)
        assert [line for line in timed if line.split()[1] in TUNED_KINDS] == []
        assert_has_tactics(engine, "cpu.portable.json")


def test_an_old_winner_meets_a_new_tactic_that_the_cost_model_prefers(timings, tmp_path, caplog):
    """Without `lanes`, these are the timings of a release that had no depthwise kernel."""
    import_timings(timings.replace("|lanes", "").replace("lanes\t", "direct\t"), tmp_path)
    _, timed = build_cpu_model(caplog, opt_level=1)
    again = [line for line in timed if line.split()[1] in TUNED_KINDS]
    assert [line.split()[1] for line in again] == ["depthwise"] * 2
    assert all(" direct " in line and line.count(" depthwise ") == 2 for line in again)
