"""ONNX's own node tests. Each passes, or is refused for a feature that Ingot is known to lack."""

import functools
import re
import warnings
from pathlib import Path

import ingot
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

SHARDS = 16
DOCUMENT = Path(__file__).parents[2] / "docs" / "operators.md"
KNOWN_REFUSALS = re.compile(
    r"is not a tensor of a supported type"
    r"|ONNX element type \d+ is not supported"
    r"|training mode is not supported"
    r"|opsets \d+ to \d+ are supported"
)
DISPUTED_CASES = re.compile(
    # ONNX's own evaluator fails these: the primitives lose what the operator keeps.
    r"logsoftmax_small_log_probability.*_expanded"
    # It counts ceil_mode's overhang as padding. PyTorch and ONNX Runtime do not, nor does Ingot.
    r"|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)


@functools.cache
def documented_operators():
    table = DOCUMENT.read_text().partition("## Supported")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", table))


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose.
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def model_of(case):
    return case.model or onnx.load(Path(case.model_dir) / "model.onnx")


def data_of(case):
    """Some versions of onnx make their cases in memory, and others ship them as files."""
    if case.model:
        return case.data_sets
    return [
        [
            [onnx.load_tensor(path) for path in sorted(folder.glob(f"{kind}_*.pb"))]
            for kind in ("input", "output")
        ]
        for folder in Path(case.model_dir).glob("test_data_set_*")
    ]


def operators_of(model):
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node}


def check_outputs(case, prepared):
    for inputs, expected in data_of(case):
        outputs = prepared.run([as_array(value) for value in inputs])
        for actual, wanted in zip(outputs, map(as_array, expected), strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, wanted)
                continue
            # These are the tolerances of ONNX's own runner.
            rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(
                actual.astype(np.float64), wanted.astype(np.float64), rtol, case.atol
            )


@pytest.mark.parametrize("shard", range(SHARDS))
def test_supported_operators(exact_target, shard):
    failures = []
    passed = 0
    for case in node_cases()[shard::SHARDS]:
        model = model_of(case)
        if not operators_of(model) <= documented_operators() or DISPUTED_CASES.search(case.name):
            continue
        try:
            device = exact_target.device.upper()
            check_outputs(case, ingot.backend.prepare(model, device, opt_level=0))
            passed += 1
        except (ingot.Error, AssertionError) as error:
            if not KNOWN_REFUSALS.search(str(error)):
                failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert passed > 20


def test_all_other_operators_are_refused_by_name():
    for case in node_cases():
        model = model_of(case)
        if unsupported := operators_of(model) - documented_operators():
            with pytest.raises(ingot.Error, match="operators that are not supported") as error:
                ingot.backend.prepare(model)
            assert set(re.findall(r'^  "(.+?)": ', str(error.value), re.MULTILINE)) == unsupported
