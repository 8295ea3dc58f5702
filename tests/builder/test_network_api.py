"""Networks that are written in Python."""

import ingot
import numpy as np
import onnx
import pytest

from support.targets import CPU, onnx_runtime


@pytest.fixture
def net():
    return ingot.Network()


def test_a_network_computes_what_its_onnx_file_does(net, target):
    random = np.random.default_rng(0)
    x = net.add_input("x", "float32", ["n", 3, 8, 8])
    kernel = random.standard_normal((3, 3, 3, 4), np.float32).T
    y = net.add("Conv", x, kernel, pads=(1, 1, 1, 1), strides=[np.int32(2), 2], name="first")
    assert (y.dtype, y.shape) == (np.float32, ("n", 4, 4, 4))
    left, right = net.add("Split", net.add("Clip", y, None, 1.5), [1, 3], axis=1, outputs=2)
    fill = net.add("ConstantOfShape", [4], value=np.float32([0.5]))
    net.add_output("left", net.add("LeakyRelu", net.add("Add", left, fill), alpha=0.25))
    net.add_output("right", net.add("ReduceMean", right, [2, 3], keepdims=False))
    model = onnx.load_from_string(net.to_onnx())
    onnx.checker.check_model(model, full_check=True)
    kernel[:] = 0

    engine = target.build(net)
    feed = {"x": random.standard_normal((2, 3, 8, 8), np.float32)}
    target.compare(engine.run(feed), onnx_runtime(model)(feed))
    assert "first" in [step["name"] for step in engine.inspect()["steps"]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n, x: n.add("MatMul", x, x, name="mine"), r'node "mine" \(MatMul\).*\[2, 3\]'),
        (lambda n, x: n.add("Relu", x, slope=1), '"slope"'),
        (lambda n, x: n.add("Relu", x, outputs=2), "it has 2 outputs"),
        (lambda n, x: n.add("Rleu", x), "no such operator or plugin"),
        (lambda n, x: n.add("YoloNMS", x, x), 'field "score_threshold" is missing'),
        (lambda n, x: n.add("Softmax", x, axis={}), 'attribute "axis" must be a number'),
        (lambda n, x: n.add("Add", x, ["a"]), "a constant cannot have the element type"),
        (lambda n, x: n.add("Neg", ingot.Network().add_constant(1.0)), "another network"),
        (lambda n, x: n.add_input("x", np.int32, []), 'already has an input or output called "x"'),
        (lambda n, x: n.add_input("z", np.int32, [-1]), "each size"),
        (lambda n, x: n.add_output("", x), "needs a name"),
        (lambda n, x: ingot.build(n), "no outputs"),
    ],
)
def test_a_wrong_call_raises_at_once_and_changes_nothing(net, call, message):
    x = net.add_input("x", np.float32, [2, 3])
    with pytest.raises(ingot.Error, match=message):
        call(net, x)
    net.add_output("y", net.add("Neg", x))
    assert (CPU.build(net).run({"x": np.ones((2, 3), np.float32)})["y"] == -1).all()


def test_dynamic_sizes_can_be_fixed_by_the_build(net):
    x = net.add_input("x", np.int64, ["n", 2])
    net.add_output("y", net.add("Reshape", x, net.add("Unsqueeze", net.add("Size", x), [0])))
    assert CPU.build(net, shapes={"x": (3, 2)}).outputs[0].shape == (6,)
