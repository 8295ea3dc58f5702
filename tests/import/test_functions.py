"""A model's own functions, and sparse tensors."""

import ingot
import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from support.targets import CPU

HEADER = '<ir_version: 10, opset_import: ["" : 18, "my" : 1]>'
IN_DOMAIN = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'


def run(text, **inputs):
    model = onnx.parser.parse_model(HEADER + text.replace("FUNCTION", IN_DOMAIN))
    return CPU.build(model).run({name: np.float32(x) for name, x in inputs.items()})["y"].tolist()


def test_attributes_defaults_absent_inputs_and_clashing_names():
    text = """
    main (float[2] x) => (float[2] y) {
        t = my.Leak<slope = 0.5>(x)
        y = my.Twice(t)
    }
    FUNCTION Leak<slope: float = 0.25>(t, low) => (x) {
        y = LeakyRelu<alpha: float = @slope>(t)
        x = Clip(y, low)
    }
    FUNCTION Twice(x) => (y) { t = my.Leak(x) y = my.Leak(t) }
    """
    assert run(text, x=[-64, 3]) == [-2, 3]


def test_a_branch_in_a_function_reads_its_inputs_and_attributes():
    text = """
    main (float[1] x) => (float[1] y) { y = my.Pick<k = 7.0>(x) }
    FUNCTION Pick<k>(a) => (b) {
        zero = Constant<value_float = 0.0>()
        positive = Greater(a, zero)
        b = If(positive)<
            then_branch = g1 () => (float[1] x) {
                c = Constant<value_float: float = @k>()
                x = Mul(a, c)
            },
            else_branch = g2 () => (float[1] z) { z = Neg(a) }>
    }
    """
    assert (run(text, x=[2]), run(text, x=[-2])) == ([14], [2])


def test_a_function_that_calls_itself_is_refused():
    text = "main (float[1] x) => (float[1] y) { y = my.F(x) } FUNCTION F(x) => (y) { y = my.F(x) }"
    with pytest.raises(ingot.Error, match="past the limit nesting"):
        run(text, x=[1])


def test_functions_that_multiply_are_refused_before_they_are_expanded():
    levels = [
        f"FUNCTION F{i}(x) => (y) {{ t = my.F{i + 1}(x) y = my.F{i + 1}(t) }}" for i in range(30)
    ]
    text = "main (float[1] x) => (float[1] y) { y = my.F0(x) }" + " ".join(levels)
    with pytest.raises(ingot.Error, match="past the limit nodes"):
        run(text + " FUNCTION F30(x) => (y) { y = Neg(x) }", x=[1])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(g, indices):
    model = g.model(y=g.input(2, 3) + 0.0)
    model.graph.node[0].input[1] = "sparse"
    values = numpy_helper.from_array(np.float32([7, 9]), "sparse")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    y = CPU.build(model).run({"x": np.zeros((2, 3), np.float32)})["y"]
    assert y.tolist() == [[0, 7, 0], [0, 0, 9]]
