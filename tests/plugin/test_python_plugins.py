"""Plugins that are written in Python."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
import pytest
from ingot.plugin import Plugin, TensorType, found_size, maximum, minimum, require_equal

from support.targets import CPU


class Same(Plugin):
    def infer(self, x):
        return x

    def run(self, x):
        return x


class Positive(Plugin):
    """The rows whose first element is positive, and their numbers."""

    def infer(self, x):
        rows = found_size(x.shape[0])
        return TensorType(x.dtype, [rows, x.shape[1]]), TensorType(np.int32, [rows])

    def run(self, x):
        return x[x[:, 0] > 0], np.flatnonzero(x[:, 0] > 0)


def test_every_kind_of_field_comes_back_from_an_engine_file(g):
    seen = []

    class Record(Same, name="Record", version="3", namespace="lab"):
        count: int
        factor: float
        label: str
        axes: list[int]
        table: list[float]
        spare: float = 1.5

        def run(self, x):
            seen.append((self.count, self.factor, self.label, self.axes, self.table, self.spare))
            return x

    fields = {"count": -(2**40), "factor": 0.25, "label": "é\0{}", "axes": [1], "table": [0.5, 2.0]}
    y = g.Record(g.input(2), plugin_version="3", plugin_namespace="lab", **fields)
    saved = CPU.build(g.model(y), plugins=[Record]).to_bytes()
    ingot.load(saved, plugins=[Record]).run(g.feed())
    assert seen == [(*fields.values(), 1.5)]


def test_sizes_are_formulas_that_later_nodes_use(g, exact_target):
    class Head(Plugin):
        def infer(self, x, absent, y):
            assert absent is None
            require_equal(x.shape[0], y.shape[0], "the {} lengths")
            return TensorType(x.dtype, [maximum(minimum((2 * x.shape[0] + 1) // 3, 5) - 1, 0)])

        def run(self, x, absent, y):
            return (x + y)[: max(min((2 * len(x) + 1) // 3, 5) - 1, 0)]

    head = g.Head(g.input("n"), None, g.input("m"))
    engine = exact_target.build(g.model(y=g.Concat(head, head, axis=0)), plugins=[Head])
    for length, kept in [(4, 2), (30, 4), (0, 0)]:
        feed = g.feed(n=length, m=length)
        assert engine.run(feed)["y"].tolist() == 2 * (feed["x"] + feed["x1"])[:kept].tolist()
    with pytest.raises(ingot.Error, match=r"lengths: \[4\] is not \[5\]"):
        engine.run(g.feed(n=4, m=5))


def test_a_size_may_depend_on_the_data(g, exact_target):
    rows, numbers = g.Positive(g.input("n", 2), outputs=2)
    model = g.model(sums=rows @ [[1.0], [1.0]], numbers=numbers)
    saved = exact_target.build(model, plugins=[Positive]).to_bytes()
    engine = ingot.load(saved, plugins=[Positive])
    for firsts, kept in [([1, -1, 2], [0, 2]), ([-1, -2], []), ([], []), ([3], [0])]:
        found = engine.run({"x": np.float32([[first, 10] for first in firsts]).reshape(-1, 2)})
        assert found["numbers"].tolist() == kept
        assert found["sums"].tolist() == [[firsts[row] + 10] for row in kept]


def test_halves_and_scalars_pass_through(g):
    inputs = g.input(dtype=np.float16), g.input(2, dtype=np.int64), g.input(2, dtype=bool)
    engine = CPU.build(g.model(*map(g.Same, inputs)), plugins=[Same])
    feed = g.feed()
    for found, given in zip(engine.run(feed).values(), feed.values(), strict=True):
        np.testing.assert_array_equal(found, given, strict=True)


def test_a_plugin_cannot_harm_its_inputs_or_be_harmed_by_keeping_them(g):
    kept = []

    class Greedy(Same):
        def run(self, x):
            kept.append(x)
            x += 1
            return x

    x = g.Neg(g.given([1, 2]))
    found = CPU.build(g.model(y=g.Greedy(x) + x), plugins=[Greedy]).run(g.feed())
    gc.collect()
    assert (found["y"].tolist(), kept[0].tolist()) == ([-1, -3], [0, -1])


def test_threads_share_an_engine_which_keeps_its_plugin_alive(g):
    class Twice(Same):
        def run(self, x):
            return 2 * x

    engine = CPU.build(g.model(y=g.Twice(g.input(1))), plugins=iter([Twice]))
    watch = weakref.ref(Twice)
    del Twice
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(engine.run, [{"x": np.float32([i])} for i in range(100)]))
    assert [found["y"].item() for found in results] == list(range(0, 200, 2))
    del engine
    gc.collect()
    assert watch() is None


def test_a_changed_class_never_meets_what_the_old_one_computed(g):
    model = g.model(y=g.given([0]) + g.Fill([1.0]))
    for value in [1, 2]:
        plugin = type("Fill", (Same,), {"run": lambda _, x, value=value: value * x})
        assert CPU.build(model, plugins=[plugin]).run(g.feed())["y"] == value


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"run": lambda _, x: 1 // 0},
            r'"Bad".*ZeroDivisionError.*test_python_plugins.py, line \d',
        ),
        ({"run": lambda _, x: x[:1]}, r"shape \[1\] for output 0, which must be \[3\]"),
        ({"run": lambda _, x: None}, "returns 0 arrays, but infer gives 1"),
        ({"run": lambda _, x: x * 1j}, "returns complex64 for output 0, which is float32"),
        ({"infer": lambda _, x: x.shape[0]}, "must be a TensorType"),
        ({"infer": lambda _, x: []}, "gives no outputs"),
        ({"infer": lambda _, x: TensorType(x.dtype, [x.shape[0] - 4])}, r"have the shape \[-1\]"),
        ({"infer": lambda _, x: TensorType(x.dtype, [6 // (x.shape[0] - 3)])}, "divided by"),
        ({"infer": lambda _, x: TensorType(x.dtype, [found_size(2)])}, r"which must be \[2\]"),
        ({"infer": lambda _, x: TensorType(x.dtype, [found_size(3) + 1])}, "that the kernel finds"),
        ({"__annotations__": {"size": dict}}, 'field "size" of Bad is declared as'),
        ({"__annotations__": {"size": int}}, 'field "size" is missing; it must be an integer'),
    ],
)
def test_a_faulty_plugin_gets_an_error(g, members, message):
    with pytest.raises(ingot.Error, match=message):
        plugin = type("Bad", (Same,), members)
        CPU.build(g.model(g.Bad(g.input("n"))), plugins=[plugin]).run(g.feed())


def test_a_plugin_for_the_gpu_alone_is_refused_on_the_cpu(g):
    plugin = type("Gpu", (Plugin,), {"infer": Same.infer, "run_cuda": print})
    with pytest.raises(ingot.Error, match=r'"Gpu".*no kernel for the CPU'):
        CPU.build(g.model(g.Gpu([1.0]) + g.input(1)), plugins=[plugin])


def test_a_gpu_build_warns_of_a_plugin_for_the_cpu_alone(g, nvrtc, caplog):
    model = g.model(g.Same(g.input(2), name="slow"))
    ingot.build(model, "cuda", arch="sm_90", opt_level=0, plugins=[Same])
    assert 'leave the GPU for the host: node "slow"' in caplog.text


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "plugin" / "above.py"
    assert subprocess.check_output([sys.executable, example], text=True) == "[2. 3.]\n"
