"""`weights="int4"` and `"int8"`: accuracy, size, what is left alone, and bad options."""

import ingot
import numpy as np
import onnx
import pytest

from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.networks import relative_error
from support.targets import CPU, assert_same_bits, onnx_runtime, step_kinds

BITS = {"int4": 4, "int8": 8}
BLOCK = 32


def rounded_to_nearest(matrix, bits):
    """The plain method: each block's codes span its least and its greatest weight."""
    blocks = []
    for block in np.split(matrix, range(BLOCK, len(matrix), BLOCK)):
        low, high = np.minimum(block.min(0), 0), np.maximum(block.max(0), 0)
        scale = (high - low) / (2**bits - 1)
        zero = np.round(-low / scale)
        blocks.append((np.clip(np.round(block / scale) + zero, 0, 2**bits - 1) - zero) * scale)
    return np.concatenate(blocks)


def stored_weights(target, matrix, weights):
    """What the engine multiplies by, read out with the identity matrix."""
    g = Graph()
    model = g.model(g.input("n", len(matrix), dtype=matrix.dtype) @ g.constant(matrix))
    return target.build(model, weights=weights)(np.eye(len(matrix), dtype=matrix.dtype))


def language_model(g, words=2048, width=64):
    table = g.weights(words, width)
    x = g.Gather(table, g.input("n", dtype=np.int64, make=lambda n: g.random.choice(words, n)))
    x = x + g.Relu(x @ g.weights(width, 256, scale=0.1)) @ g.weights(256, width, scale=0.1)
    return g.model(y=x @ g.Transpose(table))


@pytest.mark.parametrize("weights", BITS)
@pytest.mark.parametrize("depth", [32, 104, 77])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_errs_less_than_rounding_to_nearest(exact_target, g, weights, depth, dtype):
    matrix = g.random.standard_t(5, (depth, 150)).astype(dtype)
    exact = matrix.astype(np.float64)
    error = relative_error(stored_weights(exact_target, matrix, weights).astype(float), exact)
    plain = relative_error(rounded_to_nearest(exact, BITS[weights]), exact)
    assert 0.5 * plain < error < plain


@pytest.mark.parametrize("depth", [64, 200])
def test_samples_make_the_errors_cancel_on_inputs_like_them(exact_target, g, depth):
    mixing = g.random.standard_normal((12, depth))

    def inputs(rows):
        noise = 0.05 * g.random.standard_normal((rows, depth))
        return {"x": np.float32(g.random.standard_normal((rows, 12)) @ mixing + noise)}

    model = g.model(y=g.input("n", depth, name="x") @ g.weights(depth, 70))
    feed = inputs(50)

    def error(**options):
        engine = exact_target.build(model, weights="int4", **options)
        return relative_error(engine.run(feed)["y"], onnx_runtime(model)(feed)["y"])

    assert error(calibration_data=[inputs(200)]) < 0.6 * error()
    assert error(calibration_data=[{"x": np.zeros((1, depth), np.float32)}]) == error()
    with pytest.raises(ingot.Error, match="infinite or NaN"):
        error(calibration_data=[{"x": np.full((1, depth), 1e30, np.float32)}])


def test_zeros_stay_zeros_and_columns_keep_their_own_scales(g):
    magnitudes = np.float32([0, 1e-30, 1e-3, 1, 1e30])
    matrix = g.random.standard_normal((64, 5)).astype(np.float32) * magnitudes
    matrix[:, 3] = np.abs(matrix[:, 3])
    matrix[::4] = 0
    stored = stored_weights(CPU, matrix, "int8")
    assert not stored[matrix == 0].any()
    assert (np.abs(stored - matrix) <= 0.02 * magnitudes).all()


@pytest.mark.parametrize(("weights", "limit", "share"), [("int4", 0.15, 0.5), ("int8", 0.02, 0.65)])
def test_a_language_model_is_close_small_and_survives_saving(target, g, weights, limit, share):
    model = language_model(g)
    engine = target.build(model, weights=weights)
    for count in (1, 19):
        feed = g.feed(n=count)
        assert relative_error(engine.run(feed)["y"], onnx_runtime(model)(feed)["y"]) < limit
    bytes_in_16_bits = 2 * (2 * 2048 * 64 + 2 * 64 * 256)
    assert engine.inspect()["weight_bytes"] < share * bytes_in_16_bits
    loaded = ingot.load(engine.to_bytes(), threads=2)
    assert loaded.inspect()["weights"] == weights
    assert_same_bits(loaded.run(feed), engine.run(feed))


def test_the_cpu_multiplies_the_codes_and_the_cache_tells_formats_apart(g):
    model = language_model(g)
    engines = [CPU.build(model, weights=weights) for weights in (None, "int8", "int4")]
    assert [step_kinds(engine).count("block_linear") for engine in engines] == [0, 3, 3]
    sizes = [len(engine.to_bytes()) for engine in engines]
    assert sizes[0] > sizes[1] > sizes[2]


def test_weights_that_branches_share_are_stored_once(g):
    x, matrix = g.input("n", 256), g.weights(256, 256)

    def branch(activation):
        nodes = [
            onnx.helper.make_node(activation, [x.name], ["inner"]),
            onnx.helper.make_node("MatMul", ["inner", matrix.name], [activation]),
        ]
        result = onnx.helper.make_tensor_value_info(activation, onnx.TensorProto.FLOAT, None)
        return onnx.helper.make_graph(nodes, activation, [], [result])

    condition = g.input(dtype=bool, name="which")
    model = g.model(y=g.If(condition, then_branch=branch("Relu"), else_branch=branch("Tanh")))
    engine = CPU.build(model, weights="int8")
    assert len(engine.to_bytes()) < 1.6 * 256 * 256
    assert len(CPU.build(model).to_bytes()) < 5 * 256 * 256
    for which in (True, False):
        feed = g.feed() | {"which": np.array(which)}
        assert 1e-4 < relative_error(engine.run(feed)["y"], onnx_runtime(model)(feed)["y"]) < 0.01


def test_short_layers_small_tables_and_infinite_weights_stay_exact(g, caplog):
    x, indices = g.input("n", 64), g.input("n", dtype=np.int64)
    infinite = g.random.standard_normal((1024, 64)).astype(np.float32)
    infinite[3, 5] = -np.inf
    model = g.model(
        quantised=x @ g.weights(64, 64),
        angles=g.input("n", 1) @ g.weights(1, 64),
        small=g.Gather(g.weights(10, 64), indices),
        infinite=g.Gather(infinite, indices, name="mask"),
    )
    feed = g.feed()
    actual, expected = CPU.build(model, weights="int4").run(feed), onnx_runtime(model)(feed)
    for name in ("angles", "small", "infinite"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-6)
    assert '"mask"' in caplog.text
    assert "not finite" in caplog.text


def test_bad_options_are_named(g):
    model = language_model(g)
    with pytest.raises(ingot.Error, match='weights is "int3", but must be int4 or int8'):
        CPU.build(model, weights="int3")
    with pytest.raises(ingot.Error, match="int8 quantises weights itself"):
        ingot.build(model, "cpu", "int8", weights="int4", calibration_data=[g.feed()])
    other = Graph()
    convolution = other.model(other.Conv(other.input(1, 3, 8, 8), other.weights(8, 3, 3, 3)))
    with pytest.raises(ingot.Error, match="no weights that int4 applies to"):
        CPU.build(convolution, weights="int4")


def test_the_command(g, tmp_path):
    model, engine = tmp_path / "m.onnx", tmp_path / "m.engine"
    onnx.save(language_model(g), model)
    run_ingot("build", model, "--weights", "int4", "-o", engine, "-O0", *CPU.flags)
    assert " MB, int4" in run_ingot("inspect", engine).stdout
    assert "ok" in run_ingot("compare", model, "--weights", "int8", "-O0", *CPU.flags).stdout
    assert "must be int4 or int8" in ingot_error("build", model, "--weights", "fp4", "-o", engine)
