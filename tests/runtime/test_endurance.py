"""Memory and results over many runs and many engines. INGOT_ENDURANCE=100 is the full test."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import ingot
import numpy as np
import pytest

from support.networks import classifier, feed_forward
from support.targets import CPU, assert_same_bits

SCALE = int(os.environ.get("INGOT_ENDURANCE", "1"))


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def growth_mb(action, count):
    """After as many calls again, which fill the bounded caches."""
    for _ in range(min(count, 1000)):
        action()
    before = resident_mb()
    for _ in range(count):
        action()
    return resident_mb() - before


def test_memory_stays_flat_over_runs_of_random_shapes(exact_target, g):
    engine = exact_target.build(feed_forward(g))
    x = np.ones((20, 100, 32), np.float32)
    engine.run({"x": x})

    def run():
        engine.run({"x": x[: g.random.integers(21), : g.random.integers(101)]})

    assert growth_mb(run, 1000 * SCALE) < 4


def test_memory_stays_flat_over_builds_and_loads(exact_target, g):
    model, feed = classifier(g).SerializeToString(), g.feed()
    descriptors = []

    def cycle():
        ingot.load(exact_target.build(model).to_bytes(), threads=2).run(feed)
        descriptors.append(len(os.listdir("/proc/self/fd")))

    assert growth_mb(cycle, 10 * SCALE) < 4
    assert descriptors[-1] <= descriptors[0]


def test_a_thousand_runs_give_the_same_bits(target, g):
    engine, feed = target.build(classifier(g)), g.feed(n=5)
    first = engine.run(feed)
    for _ in range(1000):
        assert_same_bits(engine.run(feed), first)


@pytest.mark.parametrize(
    "ending",
    [
        "del engine; context.run(feed)",
        "kept = context.run(feed); del context, engine; assert kept['y'].any()",
        (
            "forever = lambda: [engine.run(feed) for _ in iter(int, 1)]; "
            "threading.Thread(target=forever, daemon=True).start()"
        ),
        "child = os.fork(); engine.run(feed); sys.exit(child and os.waitpid(child, 0)[1])",
    ],
)
def test_any_ending_is_safe(g, tmp_path, ending):
    CPU.build(classifier(g)).save(tmp_path / "e")
    start = (
        "import os, sys, threading, ingot, numpy\n"
        "engine = ingot.load('e', threads=2); context = engine.create_context()\n"
        "feed = {'x': numpy.ones((9, 3, 16, 16), 'f')}; engine.run(feed)\n"
    )
    subprocess.run([sys.executable, "-c", start + ending], cwd=tmp_path, check=True, timeout=60)
