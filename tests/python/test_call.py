"""Calling an engine like a function."""

import ingot
import numpy as np
import pytest

from support.targets import CPU

A, B = np.float32([5, 7]), np.float32([1, 2])


@pytest.fixture
def difference(g):
    return CPU.build(g.model(g.input("n", name="a") - g.input("n", name="self")))


def test_inputs_go_by_position_or_by_name(difference):
    for result in (difference(A, B), difference(A, self=B), difference(self=B, a=A)):
        assert isinstance(result, np.ndarray)
        assert result.tolist() == [4, 5]


def test_several_outputs_are_a_tuple_in_the_models_order(g):
    x = g.input("n")
    results = CPU.build(g.model(z=x + 1.0, y=x * 2.0))(A)
    assert isinstance(results, tuple)
    assert [result.tolist() for result in results] == [[6, 8], [10, 14]]


def test_wrong_arguments_are_named(difference):
    with pytest.raises(ingot.Error, match="3 inputs are given"):
        difference(A, B, A)
    with pytest.raises(ingot.Error, match='"a" is given both by position and by name'):
        difference(A, a=B)
    with pytest.raises(ingot.Error, match='"self"'):
        difference(A)
    with pytest.raises(ingot.Error, match='"typo"'):
        difference(A, B, typo=B)


@pytest.mark.parametrize("type_name", ["float32", "bfloat16"])
def test_tensors_give_tensors_on_their_device(exact_target, g, type_name):
    torch = pytest.importorskip("torch")
    dtype = getattr(pytest.importorskip("ml_dtypes"), type_name, type_name)
    engine = exact_target.build(g.model(g.Neg(g.input("n", dtype=dtype))))
    x = torch.tensor([1.5, -2], dtype=getattr(torch, type_name), device=exact_target.device)
    torch.testing.assert_close(engine(x), -x, rtol=0, atol=0)
