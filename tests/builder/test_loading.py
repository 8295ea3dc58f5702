"""Engines from other targets and other releases."""

import io
import logging
import shutil
from pathlib import Path

import ingot
import numpy as np
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.targets import CPU, Target, assert_same_bits

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD_CPU = FIXTURES / "v1" / "fp32_cpu.engine"
OLD_GPU = FIXTURES / "v1" / "fp16_sm_90.engine"


def check_fixture(engine, path):
    feed, expected = (dict(np.load(path.with_suffix(f".{x}puts.npz"))) for x in ("in", "out"))
    # The wide layers of an 8-bit engine may be in FP16.
    precision = "fp32" if engine.inspect()["precision"] == "fp32" else "fp16"
    Target(engine.device, precision).compare(engine.run(feed), expected)


def targets_of(engine):
    return [plan["target"] for plan in engine.inspect()["plans"]]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.engine")), ids=lambda path: path.stem)
def test_every_earlier_engine_loads(exact_target, path):
    check_fixture(ingot.load(path, exact_target.device), path)


def test_an_earlier_engine_keeps_its_ranges():
    feed = {"image": np.zeros((5, 2, 6, 6), np.float32), "ids": np.zeros((5, 3), np.int64)}
    with pytest.raises(ingot.Error, match="1 to 4"):
        ingot.load(OLD_CPU).run(feed)


def test_a_new_plan_is_announced_once_and_cached(cache, caplog):
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            check_fixture(ingot.load(OLD_GPU, "cpu"), OLD_GPU)
        assert caplog.text.count("planned again") == 1
        (entry,) = cache.glob("plans/*")
        entry.write_bytes(entry.read_bytes()[:-1])
        check_fixture(ingot.load(OLD_GPU, "cpu"), OLD_GPU)
        assert caplog.text.count("planned again") == 2


def test_strict_loading_refuses_to_plan_even_from_the_cache():
    ingot.load(OLD_GPU, "cpu")
    with pytest.raises(ingot.Error, match='strict loading .* "sm_90" from another build'):
        ingot.load(OLD_GPU, "cpu", strict=True)
    assert "strict loading" in ingot_error("run", OLD_GPU, "--device", "cpu", "--strict")


def test_load_options_are_refused_for_a_model(tmp_path, g):
    model = g.save(tmp_path / "m.onnx", g.Relu(g.input(1)))
    for flag in ("--strict", "--ignore-stored-code"):
        assert "only an engine takes" in ingot_error("run", model, flag, status=2)


def test_one_file_holds_plans_for_two_instruction_sets(tmp_path, g, monkeypatch):
    path = tmp_path / "m.engine"
    native = CPU.build(g.model(*blocks.classifier(g)))
    native.save(path)
    if targets_of(native) == ["portable"]:
        pytest.skip("there is only one instruction set")
    with monkeypatch.context() as narrow:
        narrow.setenv("INGOT_CPU_ISA", "portable")
        with pytest.raises(ingot.Error, match="no plan for portable"):
            ingot.load(path, strict=True)
        for _ in range(2):
            run_ingot("add-plan", path, "-o", path, "--device", "cpu")
        portable = ingot.load(path, strict=True, threads=2)
    assert portable.inspect()["target"] == "portable"
    assert targets_of(portable) == [*targets_of(native), "portable"]
    listing = run_ingot("inspect", path).stdout
    assert all(f"\n{target} " in listing for target in targets_of(portable))

    loaded = ingot.load(path, strict=True, threads=2)
    assert loaded.inspect()["steps"] == native.inspect()["steps"]
    feed = g.feed(height=20, width=20)
    assert_same_bits(loaded.run(feed), native.run(feed))
    CPU.compare(portable.run(feed), native.run(feed))


def test_a_gpu_plan_is_added_without_a_gpu(nvrtc, tmp_path):
    path = Path(shutil.copy(OLD_CPU, tmp_path))
    ingot.add_plan(path, "cpu").save(path)
    run_ingot("add-plan", path, "-o", path, "--arch", "sm_80", "-O0", hide_gpus=True)
    engine = ingot.load(path, "cpu", strict=True)
    assert "sm_80" in targets_of(engine)
    check_fixture(engine, OLD_CPU)


def test_stored_code_can_be_ignored():
    def code_bytes(**options):
        return ingot.load(OLD_GPU, "cpu", **options).inspect()["plans"][0]["code_bytes"]

    assert code_bytes() > 0
    assert code_bytes(ignore_stored_code=True) == 0


@pytest.mark.gpu
def test_ignored_code_is_compiled_again(cache, tmp_path, g):
    built = ingot.build(g.model(g.Relu(g.input(9))), "cuda", opt_level=0, cache=False)
    built.save(tmp_path / "m.engine")
    ingot.load(tmp_path / "m.engine", strict=True)
    assert not cache.exists()
    loaded = ingot.load(tmp_path / "m.engine", strict=True, ignore_stored_code=True)
    assert list(cache.glob("kernels/*"))
    feed = g.feed()
    assert_same_bits(loaded.run(feed), built.run(feed))


def test_streams():
    check_fixture(ingot.load(io.BytesIO(OLD_CPU.read_bytes())), OLD_CPU)
    with OLD_CPU.open(encoding="utf-8") as stream, pytest.raises(ingot.Error, match="binary mode"):
        ingot.load(stream)
    with pytest.raises(ingot.Error, match="cannot be read"):
        ingot.load(stream)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"ftrt" + bytes(99), "TensorRT engine"),
        (b"version https://git-lfs", "Git LFS pointer"),
    ],
)
def test_other_files_are_named(content, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.load(content)
