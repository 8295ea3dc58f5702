"""Builds that come from the cache, and what must keep them from doing so."""

import io
import logging
import os
import resource
import signal
import subprocess
import sys

import ingot
import numpy as np
import onnx
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.graphs import Graph, Value
from support.targets import CPU, assert_same_bits, onnx_runtime

HIT = "the engine comes from the cache"
FEED = {"x": np.ones((2, 64), np.float32)}


def layer(seed=0):
    g = Graph(seed=seed)
    return g.model(y=g.Relu(blocks.linear(g, g.input("n", 64), 64, 64)))


def entries(cache, kind="engines"):
    return set((cache / kind).glob("*"))


@pytest.fixture
def build(cache, caplog):
    """Returns the engine, and whether it came from the cache."""

    def run(model, **options):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "ingot"):
            engine = ingot.build(model, **{"device": "cpu", "threads": 2, **options})
        return engine, HIT in caplog.text

    return run


@pytest.fixture
def timing(cache, tmp_path):
    """The one entry of a timing that was last used long ago."""
    (tmp_path / "timings").write_text("ingot-timings 1\ntactic\t\t\tstep\n")
    run_ingot("cache", "import", tmp_path / "timings")
    (entry,) = entries(cache, "timings")
    os.utime(entry, (1, 1))
    return entry


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_a_second_build_is_the_first_one(build, cache, target, tmp_path, g):
    path = g.save(tmp_path / "m.onnx", *blocks.classifier(g))
    options = {"device": target.device, "precision": target.precision}
    first, first_is_hit = build(path, **options)
    second, second_is_hit = build(path.read_bytes(), **options)
    assert (first_is_hit, second_is_hit) == (False, True)
    feed = g.feed(height=20, width=20)
    assert_same_bits(second.run(feed), first.run(feed))
    assert second.inspect() == first.inspect()
    (entry,) = entries(cache)
    content = entry.read_bytes()
    run_ingot("cache", "clear")
    second.save(tmp_path / "m.engine")
    assert (tmp_path / "m.engine").read_bytes() == content


@pytest.mark.parametrize(
    "change",
    [
        {"precision": "fp16"},
        {"opt_level": 0},
        {"threads": 1},
        {"shapes": {"x": (2, 64)}},
        {"vendor_kernels": False},
        {"disabled_rewrites": ["remove-dead-nodes"]},
    ],
    ids=str,
)
def test_each_option_is_in_the_key(build, change):
    build(layer())
    assert [build(layer(), **change)[1] for _ in range(2)] == [False, True]
    assert build(layer())[1]


def test_the_instruction_set_is_in_the_key(build, monkeypatch):
    if build(layer())[0].inspect()["target"] == "portable":
        pytest.skip("there is only one instruction set")
    monkeypatch.setenv("INGOT_CPU_ISA", "portable")
    engine, is_hit = build(layer())
    assert (engine.inspect()["target"], is_hit) == ("portable", False)


@pytest.mark.parametrize("in_attribute", [False, True])
def test_external_weights_are_in_the_key_by_content(build, tmp_path, g, in_attribute):
    ones = np.ones(2_000_000, np.float32)
    table = g.Constant(value=onnx.numpy_helper.from_array(ones)) if in_attribute else ones
    model = g.model(y=g.Gather(table, g.given([-1], np.int64)))
    path, data = tmp_path / "m.onnx", tmp_path / "data"
    onnx.save(model, path, save_as_external_data=True, location="data", convert_attribute=True)
    assert build(path)[0].run(g.feed())["y"] == 1
    assert build(path)[1]
    before = data.stat()
    data.write_bytes(data.read_bytes()[:-4] + np.float32(7).tobytes())
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build(path)[0].run(g.feed())["y"] == 7
    data.unlink()
    with pytest.raises(ingot.Error, match=r"cannot open .*data"):
        build(path)


def test_external_sparse_weights_are_in_the_key(build, tmp_path, g):
    model = g.model(y=g.given([0, 0]) + Value(g, "sparse"))
    values = onnx.numpy_helper.from_array(np.ones(1, np.float32), "sparse")
    onnx.external_data_helper.set_external_data(values, "data")
    values.ClearField("raw_data")
    indices = onnx.numpy_helper.from_array(np.array([1]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2]))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    for weight in (1, 7):
        (tmp_path / "data").write_bytes(np.float32(weight).tobytes())
        assert build(tmp_path / "m.onnx")[0].run(g.feed())["y"].tolist() == [0, weight]


def test_a_model_that_changes_during_the_build_is_not_cached(cache, tmp_path, monkeypatch):
    path = tmp_path / "m.onnx"
    onnx.save(layer(0), path)

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "importing" in text:
                with path.open("r+b") as file:
                    file.write(layer(1).SerializeToString())

    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(ingot.Error, match="it was changed while it was being read"):
        ingot.build(path, "cpu")
    assert not entries(cache)


def test_without_the_cache_nothing_is_read_or_kept(build, cache):
    build(layer(), cache=False)
    assert not cache.exists()
    build(layer())
    assert not build(layer(), cache=False)[1]


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-1], lambda d: d[:99] + d[:98:-1]])
def test_a_damaged_entry_is_built_again(build, cache, damage):
    expected = build(layer())[0].run(FEED)
    (entry,) = entries(cache)
    entry.write_bytes(damage(entry.read_bytes()))
    for should_hit in (False, True):
        engine, is_hit = build(layer())
        assert is_hit == should_hit
        assert_same_bits(engine.run(FEED), expected)


def test_warnings_are_given_again(build, caplog, g):
    model = g.model(g.Reshape(g.input("n"), [-1, 11]) @ g.weights(11, 3))
    build(model, precision="fp16")
    fresh = warnings_in(caplog)
    assert len(fresh) == 2
    assert "no tactics are timed" in fresh[1]
    assert 'for axis 0 (n) of input "x". At node "reshape0" (Reshape), ' in fresh[1]
    assert build(model, precision="fp16")[1]
    assert warnings_in(caplog) == fresh


def test_a_folder_that_cannot_be_written_costs_one_warning(build, cache, caplog):
    cache.write_text("a file in the way")
    engine, _ = build(layer())
    (warning,) = warnings_in(caplog)
    assert warning.startswith("the cache is not being updated")
    CPU.compare(engine.run(FEED), onnx_runtime(layer())(FEED))


def test_the_engine_used_longest_ago_goes_first(build, cache, timing, monkeypatch):
    for seed in range(3):
        before = entries(cache)
        build(layer(seed))
        (entry,) = entries(cache) - before
        os.utime(entry, (1000 + seed, 1000 + seed))
    limit = int(3.5 * entry.stat().st_size)
    monkeypatch.setenv("INGOT_CACHE_SIZE", str(limit))
    assert build(layer(0))[1]
    build(layer(3))
    assert sum(path.stat().st_size for path in cache.glob("*/*")) <= limit
    assert timing.exists()
    assert [build(layer(seed))[1] for seed in (0, 2, 3, 1)] == [True, True, True, False]


def test_an_engine_beyond_the_limit_is_not_kept(build, cache, timing, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_SIZE", "10K")
    build(layer())
    assert not entries(cache)
    assert timing.exists()
    monkeypatch.setenv("INGOT_CACHE_SIZE", "0")
    build(layer())
    assert not timing.exists()


@pytest.mark.parametrize("size", ["big", "-1", "1.5G", "5 G", "99999999999T"])
def test_a_limit_that_makes_no_sense(build, monkeypatch, size):
    monkeypatch.setenv("INGOT_CACHE_SIZE", size)
    with pytest.raises(ingot.Error, match="INGOT_CACHE_SIZE is"):
        build(layer())


@pytest.mark.parametrize("limit", ["1G", "30K"])
def test_eight_processes_share_a_cache(cache, tmp_path, monkeypatch, limit):
    monkeypatch.setenv("INGOT_CACHE_SIZE", limit)
    for seed in range(2):
        onnx.save(layer(seed), tmp_path / f"{seed}.onnx")
    script = (
        "for i in 1 2 3; do ingot build $0.onnx -o $1.$i --device cpu --threads 1 || exit; done"
    )
    processes = [
        subprocess.Popen(
            ["sh", "-c", script, str(n % 2), str(n)], cwd=tmp_path, stderr=subprocess.PIPE
        )
        for n in range(8)
    ]
    for n, process in enumerate(processes):
        assert (process.communicate()[1], process.returncode) == (b"", 0)
        for i in (1, 2, 3):
            engine = ingot.load(tmp_path / f"{n}.{i}")
            CPU.compare(engine.run(FEED), onnx_runtime(layer(n % 2))(FEED))
    assert len(entries(cache)) == 2 if limit == "1G" else len(entries(cache)) <= 1


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_save_that_cannot_finish_leaves_the_old_file(cache, tmp_path, is_killed):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)

    onnx.save(layer(), tmp_path / "m.onnx")
    command = ["build", tmp_path / "m.onnx", "--device", "cpu", "-o", tmp_path / "m.engine"]
    run_ingot(*command)  # Once the engine is cached, saving is all that writes.
    (tmp_path / "m.engine").write_text("old")
    result = run_ingot(*command, status=-signal.SIGXFSZ if is_killed else 1, preexec_fn=limit_files)
    assert is_killed or 'm.engine": File too large' in result.stderr
    assert (tmp_path / "m.engine").read_text() == "old"


def test_the_command_shows_and_clears_only_its_own_files(build, cache, timing):
    build(layer())
    (cache / "engines" / "notes.txt").write_text("mine")

    def counts():
        lines = run_ingot("cache").stdout.splitlines()
        assert str(cache) in lines[0]
        return {line.split()[0]: int(line.split()[1]) for line in lines[4:]}

    timings = len(entries(cache, "timings"))
    assert counts() == {"engines": 1, "kernels": 0, "plans": 0, "timings": timings}
    run_ingot("cache", "clear", "engines")
    assert counts() == {"engines": 0, "kernels": 0, "plans": 0, "timings": timings}
    assert "models" in ingot_error("cache", "clear", "models", status=2)
    run_ingot("cache", "clear")
    assert [path.name for path in cache.glob("*/*")] == ["notes.txt"]
