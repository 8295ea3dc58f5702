"""Models and engines that are overwritten in place, as by `cp`, while they are being read."""

import logging
import os
import sys
from contextlib import contextmanager

import ingot
import onnx
import pytest

from support import blocks
from support.targets import CPU, assert_same_bits

CHANGED = "it was changed while it was being read"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cut a mapped file")


def cut_short(path):
    os.truncate(path, 0)


def write_over(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))


@pytest.fixture
def model(g):
    return g.model(blocks.linear(g, g.input("n", 128), 128, 128))


def aged(path):
    """Clocks of file systems are coarse, and a test is quick."""
    os.utime(path, (1, 1))
    return path


def during(phase, action, monkeypatch):
    @contextmanager
    def progress_line():
        yield lambda now, *_: action() if now == phase else None

    monkeypatch.setattr("ingot._build.progress_line", progress_line)


@pytest.mark.parametrize("change", [cut_short, write_over])
@pytest.mark.parametrize("phase", ["importing", "rewriting"])
@pytest.mark.parametrize("name", ["m.onnx", "data"])
def test_a_model(model, tmp_path, monkeypatch, name, phase, change):
    is_external = name == "data"
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external, location="data")
    path = aged(tmp_path / name)
    during(phase, lambda: change(path), monkeypatch)
    with pytest.raises(ingot.Error, match=f'{name}": {CHANGED}'):
        CPU.build(tmp_path / "m.onnx")


def test_a_model_may_change_once_it_has_been_read(g, model, tmp_path, monkeypatch):
    expected = CPU.build(model, cache=False).run(feed := g.feed(n=3))
    onnx.save(model, tmp_path / "m.onnx")
    during("planning", lambda: cut_short(tmp_path / "m.onnx"), monkeypatch)
    assert_same_bits(CPU.build(tmp_path / "m.onnx", cache=False).run(feed), expected)
    assert (tmp_path / "m.onnx").stat().st_size == 0


@pytest.mark.parametrize("change", [cut_short, write_over])
def test_an_engine(model, tmp_path, cache, change):
    """This one has no plan for the CPU, and the warning about that comes in mid-load."""
    ingot.build(model, "reference").save(tmp_path / "m.engine")
    path = aged(tmp_path / "m.engine")
    handler = logging.Handler()
    handler.emit = lambda _: change(path)
    logging.getLogger("ingot").addHandler(handler)
    try:
        with pytest.raises(ingot.Error, match=f'm.engine": {CHANGED}'):
            ingot.load(path, "cpu")
    finally:
        logging.getLogger("ingot").removeHandler(handler)
    assert not list(cache.glob("plans/*"))


def test_an_engine_keeps_no_file_mapped(g, model, tmp_path, cache):
    onnx.save(model, tmp_path / "m.onnx")
    built = CPU.build(tmp_path / "m.onnx")
    built.save(tmp_path / "m.engine")
    loaded = ingot.load(tmp_path / "m.engine", threads=2)
    with open("/proc/self/maps") as mappings:
        assert str(tmp_path) not in mappings.read()
    cut_short(tmp_path / "m.engine")
    assert_same_bits(loaded.run(feed := g.feed(n=3)), built.run(feed))
