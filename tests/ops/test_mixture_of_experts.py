"""MoE and QMoE against ONNX Runtime, and against NumPy where that has no CPU kernel."""

import ingot
import numpy as np
import pytest

from support.targets import CPU, assert_close, onnx_runtime, step_kinds

EXPERTS, WIDTH, INNER = 5, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {**SWIGLU, "swiglu_limit": 0.5, "activation_alpha": 1.7, "activation_beta": 1.0}


def layer_shapes(attributes):
    first_width = INNER * (2 if attributes.get("swiglu_fusion") else 1)
    return [(EXPERTS, first_width, WIDTH), (EXPERTS, WIDTH, INNER)]


def mixture(g, operator, constants, **attributes):
    inputs = g.input("tokens", WIDTH, name="x"), g.input("tokens", EXPERTS, name="router")
    return g.model(
        y=getattr(g, operator)(*inputs, *constants, domain="com.microsoft", **attributes)
    )


def check(target, g, model, reference):
    engine = target.build(model)
    if target.device == "cpu":
        assert "expert_linear" in step_kinds(engine)
    for tokens in (1, 7, 700):
        feed = g.feed(tokens=tokens)
        # No rounding can change which experts these choose.
        feed["router"] = np.float32([g.random.permutation(EXPERTS) for _ in range(tokens)]) / 2
        assert_close(engine.run(feed)["y"], reference(feed)["y"], target.tolerance, "y")


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation_type": "relu", "k": 1},
        {"activation_type": "gelu", "k": 2, "normalize_routing_weights": 1},
        {"activation_type": "silu", "k": 3},
        {**SWIGLU, "k": 2},
        {**CLAMPED, "k": 2, "normalize_routing_weights": 1},
    ],
    ids=str,
)
def test_moe(target, g, attributes):
    constants = []
    for shape in layer_shapes(attributes):
        constants += [g.weights(*shape, scale=0.2), g.weights(*shape[:2])]
    model = mixture(g, "MoE", constants, **attributes)
    check(target, g, model, onnx_runtime(model))


def test_moe_with_a_third_layer(target, g):
    shapes = [*layer_shapes({}), (EXPERTS, INNER, WIDTH)]
    gate, down, up = (np.float32(g.random.normal(0, 0.2, shape)) for shape in shapes)
    model = mixture(g, "MoE", [gate, None, down, None, up], activation_type="silu", k=1)

    def reference(feed):
        x, chosen = feed["x"][..., None], feed["router"].argmax(axis=1)
        share = np.exp(feed["router"]).max(axis=1) / np.exp(feed["router"]).sum(axis=1)
        gated = gate[chosen] @ x
        hidden = gated / (1 + np.exp(-gated)) * (up[chosen] @ x)
        return {"y": (down[chosen] @ hidden)[..., 0] * share[:, None]}

    check(target, g, model, reference)


@pytest.mark.parametrize(
    ("bits", "block_size", "has_zero_points"),
    [(4, 0, False), (8, 0, False), (4, 32, False), (4, 16, True)],
)
@pytest.mark.parametrize("normalizes", [0, 1])
def test_qmoe(target, g, bits, block_size, has_zero_points, normalizes):
    def random_bytes(*shape):
        return g.random.integers(256, size=shape, dtype=np.uint8)

    constants, zero_points = [], []
    for experts, columns, depth in layer_shapes(CLAMPED):
        blocks = [depth // block_size] if block_size else []
        scales = np.float32(g.random.uniform(0.2, 0.5, (experts, columns, *blocks)) / 2**bits)
        codes = random_bytes(experts, columns, depth * bits // 8)
        constants += [codes, scales, g.weights(experts, columns)]
        if has_zero_points:
            zero_points.append(random_bytes(experts, columns, blocks[0] // 2))
    attributes = {**CLAMPED, "k": 2, "expert_weight_bits": bits}
    attributes |= {"block_size": block_size} if block_size else {}
    inputs = [*constants, None, None, None, *zero_points]
    model = mixture(g, "QMoE", inputs, normalize_routing_weights=normalizes, **attributes)
    check(target, g, model, onnx_runtime(model))


def test_weights_of_the_wrong_width_are_refused(g):
    constants = [g.weights(EXPERTS, INNER, WIDTH + 1), None, g.weights(EXPERTS, WIDTH, INNER)]
    with pytest.raises(ingot.Error, match=r"MoE\): the experts' input"):
        CPU.build(mixture(g, "MoE", constants))
