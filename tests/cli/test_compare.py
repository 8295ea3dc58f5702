"""`ingot compare`, and exporting the rewritten graph."""

import ingot
import numpy as np
import onnx
import pytest

from support import blocks
from support.command import ingot_error, run_ingot
from support.targets import CPU, onnx_runtime


def test_a_right_engine_passes(target, g, tmp_path):
    x = g.Relu(g.Conv(g.input("n", 3, 8, 8), g.weights(8, 3, 3, 3)))
    result = run_ingot("compare", g.save(tmp_path / "m.onnx", y=x), "-O0", *target.flags)
    assert result.stdout.splitlines()[1].split()[::3] == ["y", "ok"]


def test_the_node_and_the_rewrite_at_fault_are_named(g, tmp_path):
    """FP16 holds these weights exactly, but not once the scale is folded into them."""
    first, second = np.float32(g.random.integers(-8, 8, (2, 16, 16)) / 16)
    x = g.Tanh(g.Tanh(g.input(4, 16)) @ first)
    y = g.Abs(g.Mul(x @ second, 0.3, name="shrink"))
    flags = [g.save(tmp_path / "m.onnx", y=y), "-O0", "--device", "cpu", "--precision", "fp16"]
    flags += ["--tolerance", "1e-5"]
    report = run_ingot("compare", *flags, status=1).stdout
    assert "WRONG" in report
    assert "The rewrite at fault is fold-scale-into-weights" in report
    assert 'node "matmul3" (MatMul)' in report or 'node "shrink" (Mul)' in report
    run_ingot("compare", *flags, "--disable-rewrite", "fold-scale-into-weights")


@pytest.mark.gpu
def test_the_node_that_overflows_fp16_is_named(g, tmp_path):
    large = g.MatMul(
        g.input(8, 64) @ g.weights(64, 64, scale=100), g.weights(64, 64, scale=100), name="large"
    )
    model = g.save(tmp_path / "m.onnx", y=large @ g.weights(64, 64, scale=0.01))
    report = run_ingot("compare", model, "--device", "cuda", "--precision", "fp16", "-O0", status=1)
    assert 'The first to overflow FP16 is node "large"' in report.stdout


def test_saved_outputs_stand_in_for_the_reference(g, tmp_path):
    model, engine = g.save(tmp_path / "m.onnx", y=g.Neg(g.input(3))), tmp_path / "e"
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    np.savez(tmp_path / "right.npz", y=np.float32([-1, -2, -3]))
    np.savez(tmp_path / "wrong.npz", y=np.float32([-1, -2, 3]))
    run_ingot("build", model, "-o", engine)
    given = ["--input", tmp_path / "x.npy", "--expected"]
    run_ingot("compare", engine, *given, tmp_path / "right.npz")
    assert (
        "expected outputs that differ"
        in run_ingot("compare", model, *given, tmp_path / "wrong.npz", status=1).stdout
    )
    assert "--expected" in ingot_error("compare", engine, status=2)


def test_an_inner_tensor_can_be_an_output(g):
    inner = g.Neg(g.given([1, -2]))
    model = g.model(y=g.Relu(inner))
    assert CPU.build(model, extra_outputs=[inner.name]).run(g.feed())[inner.name].tolist() == [
        -1,
        2,
    ]
    with pytest.raises(ingot.Error, match='is called "typo"'):
        CPU.build(model, extra_outputs=["typo"])


def test_another_runtime_runs_the_exported_graph(g, tmp_path):
    x = g.input("n", "m", 8)
    q, k, v = (blocks.linear(g, x, 8, 8) for _ in range(3))
    y = blocks.gelu(g, blocks.layer_norm(g, g.Softmax(q @ g.Transpose(k, perm=[0, 2, 1])) @ v))
    y = g.Reshape(y, g.Concat(g.size(x, 0) * g.size(x, 1) * 8 / 4, [4], axis=0))
    model = g.save(tmp_path / "m.onnx", y=y)
    run_ingot("inspect", model, "-O0", "--onnx", tmp_path / "out.onnx")
    exported = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(exported)
    assert {"Gelu", "LayerNormalization"} <= {node.op_type for node in exported.graph.node}
    feed = g.feed(n=2, m=5)
    CPU.compare(onnx_runtime(exported)(feed), onnx_runtime(onnx.load(model))(feed))
