"""ONNX's Attention reaches the kernels whole: no mask is built, and no head is repeated."""

from support.graphs import Graph

SIZES = [{"n": 2, "length": 70}, {"n": 1, "length": 1}]


def test_causal_attention_with_key_heads_is_one_step(exact_target):
    g = Graph(opset=23)
    inputs = [g.input("n", "length", 16 * heads) for heads in (4, 2, 2)]
    y = g.Attention(*inputs, q_num_heads=4, kv_num_heads=2, is_causal=1, softcap=5.0)
    engine = exact_target.check(g, y, sizes=SIZES)
    assert [step["kind"] for step in engine.inspect()["steps"]] == ["attention"]
