"""The many ways in which one model can be written down."""

import ingot
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import blocks
from support.graphs import Graph
from support.targets import CPU, assert_same_bits, onnx_runtime


@pytest.fixture
def external(tmp_path, g):
    """The path of a model whose weights lie beside it in "weights.bin"."""
    path = tmp_path / "folder" / "m.onnx"
    path.parent.mkdir()
    model = g.model(blocks.linear(g, g.input("n", 5), 5, 3))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_external_data(target, external, g):
    feed = g.feed()
    expected = onnx_runtime(onnx.load(external))(feed)
    engine = target.build(external)
    external.with_name("weights.bin").write_bytes(b"")  # The engine no longer needs it.
    target.compare(engine.run(feed), expected)


def test_external_data_beside_a_bare_file_name(external, monkeypatch, g):
    monkeypatch.chdir(external.parent)
    feed = g.feed()
    assert_same_bits(CPU.build(external.name).run(feed), CPU.build(external).run(feed))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, 'weights.bin": No such file'), (b"short", "may be cut short")],
)
def test_missing_external_data(external, content, message):
    external.with_name("weights.bin").unlink()
    if content is not None:
        external.with_name("weights.bin").write_bytes(content)
    with pytest.raises(ingot.Error, match=message):
        CPU.build(external)


def test_external_data_needs_the_path(external):
    with pytest.raises(ingot.Error, match="Pass the model's path"):
        CPU.build(external.read_bytes())


@pytest.mark.parametrize("is_absolute", [False, True])
def test_external_data_stays_in_the_models_folder(external, tmp_path, is_absolute):
    moved = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = str(moved) if is_absolute else "../weights.bin"
    external.write_bytes(model.SerializeToString())
    with pytest.raises(ingot.Error, match="outside the model's folder"):
        CPU.build(external)


@pytest.mark.parametrize("opset", [7, 9, 10])
def test_attributes_of_old_opsets(opset):
    g = Graph(opset)
    x = g.input("n", 4, 6)
    outputs = [
        g.Softmax(x),
        g.LogSoftmax(x, axis=0),
        g.Clip(x, min=-0.5),
        g.Pad(x, pads=[0, 1, 2, 0, 0, 1], value=3.0),
        g.Squeeze(g.Unsqueeze(x, axes=[0, 2]), axes=[2]),
        g.ReduceSum(x, axes=[1], keepdims=0),
        g.ReduceMean(x),
        g.Dropout(x, ratio=0.3),
        *g.Split(x, axis=2, split=[1, 5], outputs=2),
    ]
    if opset < 10:
        outputs.append(g.Slice(x, starts=[1], ends=[-1], axes=[2]))
    CPU.check(g, *outputs)


def test_an_older_opset_is_read_only_where_it_means_the_same():
    g = Graph(opset=5)
    CPU.expect(g, g.Reshape(g.Transpose(g.given([[1, 2], [3, 4]])), [4]), [1, 3, 2, 4])
    with pytest.raises(ingot.Error, match="opset 5, and Relu has changed since"):
        CPU.build(g.model(g.Relu(g.input(2))))


def test_unsorted_nodes_and_weights_listed_as_inputs(g):
    model = g.model(g.Tanh(blocks.linear(g, g.input(2, 4), 4, 4)))
    feed = g.feed()
    expected = CPU.build(model).run(feed)
    model.graph.node.reverse()
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
    assert_same_bits(CPU.build(model).run(feed), expected)


@pytest.mark.parametrize("name", ["FLOAT", "DOUBLE", "FLOAT16", "INT8", "UINT64", "BOOL"])
def test_weights_written_as_lists(g, name):
    values = [1, 0, 1] if name == "BOOL" else [1, 0, 100]
    tensor = helper.make_tensor("t", getattr(TensorProto, name), [3], values)
    outputs = CPU.build(g.model(y=g.Constant(value=tensor))).run({})
    assert_same_bits(outputs, {"y": onnx.numpy_helper.to_array(tensor)})


def test_unnamed_sizes_are_independent(g):
    model = g.model(y=g.input(None, "?") + g.input(None, "?"))
    feed = {"x": np.ones((2, 1), np.float32), "x1": np.ones((1, 3), np.float32)}
    assert CPU.build(model).run(feed)["y"].tolist() == [[2] * 3] * 2


def test_model_in_half_precision(target, g):
    x = g.input("n", 16, dtype=np.float16)
    weights = g.random.standard_normal((16, 8)).astype(np.float16)
    feed = g.feed()
    y = target.build(g.model(y=g.Relu(x @ weights))).run(feed)["y"]
    assert y.dtype == np.float16
    exact = np.maximum(feed["x"].astype(np.float64) @ weights.astype(np.float64), 0)
    np.testing.assert_allclose(y, exact, rtol=2**-10, atol=1e-5)
