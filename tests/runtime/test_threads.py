"""Engines and contexts under many threads, and across fork."""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import ingot
import pytest

from support import blocks
from support.command import run_ingot
from support.targets import CPU, assert_same_bits


@pytest.mark.parametrize("is_context_shared", [False, True])
def test_many_threads_get_their_own_answers(target, g, is_context_shared):
    engine = target.build(g.model(*blocks.encoder(g, layers=1)))
    feeds = [g.feed(batch=1 + i % 3, length=5 + 7 * i) for i in range(12)]
    expected = [engine.run(feed) for feed in feeds]
    runner = engine.create_context() if is_context_shared else engine
    with ThreadPoolExecutor(8) as pool:
        for actual, wanted in zip(pool.map(runner.run, feeds * 10), expected * 10, strict=True):
            assert_same_bits(actual, wanted)


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")


def thread_count():
    return len(os.listdir("/proc/self/task"))


@needs_proc
def test_engines_share_their_threads(g):
    stored = CPU.build(g.model(blocks.linear(g, g.input(64, 64), 64, 64))).to_bytes()
    before = thread_count()
    engines = [ingot.load(stored, threads=7) for _ in range(10)]
    for engine in engines:
        engine.run(g.feed())
    assert 0 < thread_count() - before <= 6


def forbid_threads():
    """No thread's stack fits into the address space. A limit on processes would not bind root."""
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 38, 1 << 38))
    resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))


def test_one_thread_is_enough_to_build_and_run(g, tmp_path):
    if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the stack's limit cannot be raised")
    model = g.save(tmp_path / "m.onnx", blocks.conv(g, g.input(1, 64, 16, 16), 64, 512))
    engine = tmp_path / "m.engine"
    for command in (["build", model, "-o", engine, "--device", "cpu"], ["run", engine]):
        run_ingot(*command, "--threads", 1, preexec_fn=forbid_threads)
    refused = run_ingot("run", engine, "--threads", 2, status=1, preexec_fn=forbid_threads)
    assert "cannot start 2 threads" in refused.stderr


def test_parallel_builds_share_a_cache(exact_target, g):
    model = g.model(blocks.conv(g, g.input(1, 16, 12, 12), 16, 16))
    feed = g.feed()
    with ThreadPoolExecutor(4) as pool:
        engines = list(pool.map(lambda _: exact_target.build(model, opt_level=1), range(4)))
    for engine in engines[1:]:
        exact_target.compare(engine.run(feed), engines[0].run(feed))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_run_the_parents_engine(g):
    engine = CPU.build(g.model(*blocks.encoder(g)))
    feed = g.feed(batch=4, length=128)
    expected = engine.run(feed)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_bits(engine.run(feed), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
