"""Where a test runs, and how its results are judged."""

import ctypes
import functools
from dataclasses import dataclass

import ingot
import numpy as np
import onnxruntime

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}


@functools.cache
def has_gpu():
    """Asks the driver, not Ingot, so that a broken back end fails instead of being skipped."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def onnx_runtime(model):
    """A function that runs the model as it is written, with no optimisation."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def step_kinds(engine):
    return [step["kind"] for step in engine.inspect()["steps"]]


def assert_close(actual, expected, tolerance, name="", least_scale=0.0):
    """Integers must be equal. No real number may be off by `tolerance` of the largest one."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=least_scale))
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, rtol=0, atol=tolerance * scale, err_msg=name
    )


def assert_same_bits(actual, expected):
    def contents(arrays):
        return {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}

    assert contents(actual) == contents(expected)


@dataclass(frozen=True)
class Target:
    device: str
    precision: str

    def __str__(self):
        return f"{self.device}-{self.precision}"

    @property
    def tolerance(self):
        return TOLERANCES[self.precision]

    @property
    def flags(self):
        return ["--device", self.device, "--precision", self.precision]

    def build(self, model, **options):
        options = {"opt_level": 0, "threads": 2, **options}
        return ingot.build(model, self.device, self.precision, **options)

    def check(self, graph, *outputs, sizes=({},), **options):
        """Builds one engine, compares it with ONNX Runtime at each of `sizes`, and returns it."""
        model = graph.model(*outputs)
        engine = self.build(model, **options)
        reference = onnx_runtime(model)
        for size in sizes:
            feed = graph.feed(**size)
            self.compare(engine.run(feed), reference(feed), str(size))
        return engine

    def compare(self, actual, expected, note=""):
        assert list(actual) == list(expected)
        for name, values in expected.items():
            assert_close(actual[name], values, self.tolerance, f"{name} {note}")

    def expect(self, graph, value, content, dtype=np.float32):
        """Checks one output against an answer that was worked out from the specification."""
        outputs = self.build(graph.model(value)).run(graph.feed())
        self.compare(outputs, {value.name: np.asarray(content, dtype)})


CPU = Target("cpu", "fp32")
TARGETS = [CPU, Target("cuda", "fp32"), Target("cuda", "fp16")]
