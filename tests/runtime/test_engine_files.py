"""Saving and loading."""

import logging
import random
import re

import ingot
import numpy as np
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.targets import CPU, assert_same_bits

NETWORKS = {"encoder": blocks.encoder, "classifier": blocks.classifier}


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    g = Graph()
    path = tmp_path_factory.mktemp("engine") / "m.engine"
    CPU.build(g.model(blocks.linear(g, g.input("n", 8), 8, 8))).save(path)
    return path.read_bytes()


@pytest.mark.parametrize("network", NETWORKS)
def test_another_process_gives_the_same_bits_without_the_model(target, tmp_path, g, network):
    engine = target.build(g.model(*NETWORKS[network](g)), opt_level=1)
    engine.save(tmp_path / "m.engine")
    for batch, size in [(1, 32), (5, 19)]:
        feed = g.feed(batch=batch, length=size, height=size, width=size)
        for name, array in feed.items():
            np.save(tmp_path / f"{name}.npy", array)
        inputs = [f"--input={name}={name}.npy" for name in feed]
        result = run_ingot("run", "m.engine", *inputs, "-o", "y.npz", "--threads", 2, cwd=tmp_path)
        assert "warning" not in result.stderr
        assert_same_bits(dict(np.load(tmp_path / "y.npz")), engine.run(feed))


def test_the_same_build_gives_the_same_file(target, tmp_path, g):
    model = g.save(tmp_path / "m.onnx", *blocks.encoder(g, layers=1))
    for name in ("a", "b"):
        run_ingot("build", model, "-o", tmp_path / name, "-O0", "--no-cache", *target.flags)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_loaded_engine_saves_the_same_bytes_even_over_its_source(intact, tmp_path):
    path = tmp_path / "m.engine"
    ingot.load(intact).save(path)
    engine = ingot.load(path)
    engine.save(path)
    path.unlink()
    engine.save(path)
    assert path.read_bytes() == intact
    assert list(tmp_path.iterdir()) == [path]


def test_a_source_that_has_changed_is_not_saved(intact, tmp_path):
    path = tmp_path / "m.engine"
    path.write_bytes(intact)
    engine = ingot.load(path)
    feed = {"x": np.ones((2, 8), np.float32)}
    before = engine.run(feed)
    path.write_bytes(b"gone")
    assert_same_bits(engine.run(feed), before)
    with pytest.raises(ingot.Error, match="has been changed since"):
        engine.save(tmp_path / "copy.engine")
    assert list(tmp_path.iterdir()) == [path]


def test_fp16_halves_the_weights(tmp_path, g):
    model = g.model(g.input(1, 256) @ g.weights(256, 256))
    for precision in ("fp32", "fp16"):
        ingot.build(model, "cpu", precision, opt_level=0).save(tmp_path / precision)
    assert (tmp_path / "fp16").stat().st_size < 0.52 * (tmp_path / "fp32").stat().st_size


def test_a_large_table_arrives_whole(target, g):
    rows = g.given([0, 2**17 - 1, 2**17, 2**18, -1], np.int64)
    target.check(g, g.Gather(g.weights(2**18 + 3, 8), rows))


def test_weights_beyond_fp16_are_refused(g):
    with pytest.raises(ingot.Error, match="too large for FP16"):
        ingot.build(g.model(g.input(1, 2) @ [[1e5, 1.0], [1.0, 1.0]]), "cpu", "fp16")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "damaged"),
        (lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:], "checksum does not match"),
        (lambda data: data[:16] + b"\x09" + data[17:], "format version 9"),
        (lambda data: data.replace(b"\r\n", b"\n"), "text mode"),
    ],
)
def test_damaged_file(intact, tmp_path, damage, message):
    path = tmp_path / "m.engine"
    path.write_bytes(damage(intact))
    pattern = f'm.engine" is not a usable engine: .*{message}'
    with pytest.raises(ingot.Error, match=pattern):
        ingot.load(path)
    for command in ("run", "inspect"):
        assert re.search(pattern, ingot_error(command, path))


def test_any_changed_or_missing_byte_is_noticed(intact):
    chance = random.Random(0)
    for place in range(len(intact)):
        damaged = bytearray(intact)
        damaged[place] ^= 1 << chance.randrange(8)
        for data in (damaged, intact[:place]):
            with pytest.raises(ingot.Error, match="not a usable engine"):
                ingot.load(data)


def test_models_and_engines_are_told_apart(intact, g):
    with pytest.raises(ingot.Error, match="looks like an ONNX model"):
        ingot.load(g.model(g.Relu(g.input(1))).SerializeToString())
    with pytest.raises(ingot.Error, match="it is an Ingot engine"):
        ingot.build(intact, device="cpu")


@pytest.mark.gpu
@pytest.mark.parametrize(("built_for", "loaded_on"), [("cpu", "cuda:0"), ("cuda", "cpu")])
def test_an_engine_moves_between_devices(tmp_path, g, caplog, built_for, loaded_on):
    built = ingot.build(g.model(*blocks.encoder(g, layers=1)), built_for, opt_level=0)
    built.save(tmp_path / "m.engine")
    with caplog.at_level(logging.WARNING):
        loaded = ingot.load(tmp_path / "m.engine", device=loaded_on)
    assert "planned again" in caplog.text
    assert loaded.device == loaded_on
    feed = g.feed()
    CPU.compare(loaded.run(feed), built.run(feed))
