"""ONNX's own node tests. Each passes, or is refused for a feature that Ingot does without."""

import functools
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import ingot
import numpy as np
import onnx
import pytest
from onnx import OptionalProto, SequenceProto, TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

SHARDS = 16
LEAST_SHARE_PASSED = 0.95
REFUSED_OPERATORS = re.compile(
    r"ai\.onnx\.(ml|preview\.training)\..*|ai\.onnx\.preview\.FlexAttention|DequantizePacked"
    r"|ImageDecoder|RegexFullMatch|String.*|TfIdfVectorizer"
)
KNOWN_REFUSALS = re.compile(r"element type (is )?8\b|value_string")
RANDOM_CASES = re.compile(r"bernoulli|training_dropout(?!_zero_ratio)")
DISPUTED_CASES = re.compile(
    # The rank of a tensor in these depends on the values of an input.
    r"affine_grid_2d.*_expanded"
    # The right value is 0, and the expected one is rounding noise above the tolerance.
    r"|^test_dft_inverse(_opset19)?$"
    # It counts ceil_mode's overhang as padding. PyTorch and ONNX Runtime do not, nor does Ingot.
    r"|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
# Releases of onnx before 1.24 expect what later ones have corrected.
CORRECTED_CASES = re.compile(
    r"qk_matmul_(bias|softcap)|qlinearmatmul_.D_int8|maxunpool_export_with_output_shape"
    r"|resize_downsample_scales_(cubic|linear)_align_corners"
)
IS_OLD_ONNX = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
# These allow one unit of FP16's last place. Tensor cores take rounded probabilities, and need two.
DISPUTED_ON_A_GPU = re.compile(r"attention_4d(_causal)?_fp16")
# ONNX leaves a float that does not fit an integer undefined, and what its cases expect changes with
# the version of ml_dtypes. Ingot wraps round, as it does for integers.
OVERFLOWING_CASES = re.compile(r"cast(like)?_FLOAT(16)?_to_U?INT[24]")


def is_left_out(name, device):
    patterns = [DISPUTED_CASES, RANDOM_CASES]
    patterns += [CORRECTED_CASES] * IS_OLD_ONNX + [DISPUTED_ON_A_GPU] * (device == "cuda")
    return any(pattern.search(name) for pattern in patterns)


def as_plain(value):
    if isinstance(value, OptionalProto):
        return numpy_helper.to_optional(value)
    if isinstance(value, SequenceProto):
        return numpy_helper.to_list(value)
    if value is None or isinstance(value, list):
        return value and [as_plain(item) for item in value]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose.
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def model_of(case):
    return case.model or onnx.load(Path(case.model_dir) / "model.onnx")


def read_values(folder, kind, declared):
    kinds = {"sequence_type": SequenceProto, "optional_type": OptionalProto}
    return [
        kinds.get(value.type.WhichOneof("value"), TensorProto).FromString(path.read_bytes())
        for i, value in enumerate(declared)
        if (path := folder / f"{kind}_{i}.pb").exists()
    ]


def data_of(case, graph):
    """Some versions of onnx make their cases in memory, and others ship them as files."""
    if case.model:
        return case.data_sets
    return [
        (read_values(folder, "input", graph.input), read_values(folder, "output", graph.output))
        for folder in Path(case.model_dir).glob("test_data_set_*")
    ]


def check_value(actual, wanted, case):
    if wanted is None:
        assert actual is None
    elif isinstance(wanted, list):
        for actual_item, wanted_item in zip(actual, wanted, strict=True):
            check_value(actual_item, wanted_item, case)
    else:
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted)
        else:
            # These are the tolerances of ONNX's own runner.
            rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(
                actual.astype(np.float64), wanted.astype(np.float64), rtol, case.atol
            )


def is_known_refusal(error):
    if unsupported := re.findall(r'^  "(.+?)": ', str(error), re.MULTILINE):
        return all(REFUSED_OPERATORS.fullmatch(name) for name in unsupported)
    return bool(KNOWN_REFUSALS.search(str(error)))


@dataclass
class Tally:
    # Cases that give the values that ONNX expects.
    passed: int = 0
    # Cases that give the values that this file puts in their place.
    replaced: int = 0
    failures: list[str] = field(default_factory=list)
    host_steps: int = 0


@functools.cache
def run_shard(device, shard):
    tally = Tally()
    for case in node_cases()[shard::SHARDS]:
        if is_left_out(case.name, device):
            continue
        model = model_of(case)
        try:
            prepared = ingot.backend.prepare(model, device.upper(), opt_level=0)
            tally.host_steps += sum(step["on_host"] for step in prepared._engine.inspect()["steps"])
            for inputs, expected in data_of(case, model.graph):
                outputs = prepared.run([as_plain(value) for value in inputs])
                if OVERFLOWING_CASES.search(case.name):
                    whole = as_plain(inputs[0]).astype(np.int32)
                    expected = [whole.astype(as_plain(expected[0]).dtype)]
                for actual, wanted in zip(outputs, expected, strict=True):
                    check_value(actual, as_plain(wanted), case)
            if OVERFLOWING_CASES.search(case.name):
                tally.replaced += 1
            else:
                tally.passed += 1
        except (ingot.Error, AssertionError) as error:
            if not isinstance(error, ingot.Error) or not is_known_refusal(error):
                tally.failures.append(f"{case.name}: {error}")
    return tally


@pytest.mark.parametrize("shard", range(SHARDS))
def test_each_case_passes_or_is_refused_by_name(exact_target, shard):
    tally = run_shard(exact_target.device, shard)
    print(f"{tally.passed} cases passed, and {tally.host_steps} steps left the device")
    assert not tally.failures, "\n" + "\n".join(tally.failures)
    assert tally.passed > 20


def test_the_share_that_passes():
    tallies = [run_shard("cpu", shard) for shard in range(SHARDS)]
    passed, replaced = sum(t.passed for t in tallies), sum(t.replaced for t in tallies)
    # A case that expects a wrong answer counts neither way.
    count = sum(not (IS_OLD_ONNX and CORRECTED_CASES.search(case.name)) for case in node_cases())
    print(f"{passed} of the {count} cases of onnx {onnx.__version__} pass")
    print(f"{replaced} more overflow a cast, and were compared with wrapped values instead")
    assert passed >= LEAST_SHARE_PASSED * count
