"""A bad model gets the same clear message from Python and from the command."""

import contextlib
import random
import re

import ingot
import numpy as np
import pytest
from onnx import TensorProto

from support import blocks
from support.command import ingot_error
from support.graphs import Graph
from support.targets import CPU

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 99\n"


def assert_refused(path, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.build(path, device="cpu")
    engine = path.parent / "out.engine"
    assert re.search(message, ingot_error("build", path, "-o", engine, "--device", "cpu"))
    assert not engine.exists()


def test_missing_file(tmp_path):
    assert_refused(tmp_path / "absent.onnx", r'cannot open ".*absent.onnx": No such file')


def test_folder(tmp_path):
    (tmp_path / "model").mkdir()
    assert_refused(tmp_path / "model", "it is a folder")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"Some notes on a model.\n", "not a usable ONNX model"),
        (LFS_POINTER, "Git LFS pointer. Run `git lfs pull`"),
        (b"PK\x03\x04rest", "ZIP archive"),
        (b"\x80\x02\x8a\x0al\xfc\x9c", "PyTorch checkpoint. Export it to ONNX"),
        (b'\x08\x01\0\0\0\0\0\0{"w":{"dtype"', "safetensors file.* export that to ONNX"),
        (b"\x89HDF\r\n\x1a\n", "Keras model. Export it to ONNX"),
        (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite model. Export it to ONNX"),
        (b"GGUF\3\0\0\0", "GGUF file"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x08\x07", "it holds no graph"),
        (b"\x08\x07\x3a\x40ab", "cut short"),
    ],
)
def test_file_that_is_not_onnx(tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    assert_refused(tmp_path / "m.onnx", f'm.onnx": .*{message}')


def test_all_unsupported_operators_in_one_list(tmp_path, g):
    x = g.Unheard(g.Unheard(g.Relu(g.input(2)), name="first"))
    path = g.save(tmp_path / "m.onnx", g.Relu(x, domain="com.example", name="custom"))
    lines = ['"Unheard": 2 nodes, first "first"', '"com.example.Relu": 1 node, first "custom"']
    assert_refused(
        path, "not supported:\n  " + "\n  ".join(lines) + "\nLoad plugins .* option plugins$"
    )


def image(g):
    return g.input(1, 4, 5, 5)


def conv(g, channels=4, **attributes):
    return g.Conv(image(g), g.weights(2, channels, 3, 3), **attributes)


BAD_NODES = [
    (lambda g: g.Relu(image(g), slope=2), r'\(Relu\): an attribute is not understood: "slope"'),
    (lambda g: g.Gemm(g.input(2, 2), g.input(2, 2), gamma=1.0), 'not understood: "gamma"'),
    (lambda g: conv(g, auto_pad="BEST"), '"auto_pad" is "BEST", which is not understood'),
    (lambda g: g.Softmax(image(g), axis=1.0), '"axis" must be an integer, but is a float'),
    (lambda g: g.Concat(image(g)), '"axis" is missing'),
    (
        lambda g: g.Add(g.input(2, 3), g.input(4, 5), name="sum"),
        r'node "sum" \(Add\): shapes \[2, 3\] and \[4, 5\] cannot broadcast',
    ),
    (
        lambda g: g.input(8, 6) @ g.weights(5, 2),
        r"inner sizes differ: A is \[8, 6\], B is \[5, 2\]",
    ),
    (lambda g: g.Gemm(g.input(1, 2), g.weights(2, 2), g.weights(3, 2)), r"C \[3, 2\] cannot"),
    (lambda g: conv(g, channels=3), "channels of the input"),
    (lambda g: conv(g, strides=[0, 1]), r"strides is \[0, 1\]"),
    (lambda g: conv(g, group=0), "group is 0"),
    (lambda g: conv(g, dilations=[3, 3]), "too small for a window of 7"),
    (lambda g: g.Softmax(image(g), axis=4), "axis 4 is out of range for rank 4"),
    (lambda g: g.Transpose(image(g), perm=[0, 1, 1, 2]), "not a permutation"),
    (lambda g: g.Reshape(image(g), [-1, -1]), "cannot reshape"),
    (lambda g: g.Slice(image(g), [0], [1], [0], [0]), "a step is 0"),
    (lambda g: g.Expand(image(g), [2**62, 2**62, 1, 1, 1, 1]), "overflows 64 bits"),
    (lambda g: image(g) + 1, "must be of one type, but are float32 and int64"),
    (lambda g: g.Add(image(g)), "needs 2 inputs, but has 1"),
    (lambda g: g.Add(None, image(g)), "input 0 is required"),
    (lambda g: g.Relu(image(g), outputs=2)[1], "it has 2 outputs"),
    (lambda g: g.Cast(image(g), to=TensorProto.STRING), "element type 8 is not supported"),
]


@pytest.mark.parametrize(("make_output", "message"), BAD_NODES, ids=[m for _, m in BAD_NODES])
def test_bad_node(tmp_path, g, make_output, message):
    assert_refused(g.save(tmp_path / "m.onnx", make_output(g)), message)


def rename(names, index, name):
    names[index] = name


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: rename(m.graph.node[0].input, 0, "lost"), 'nothing defines its input "lost"'),
        (lambda m: rename(m.graph.node[0].input, 0, "relu1"), "cycle"),
        (lambda m: rename(m.graph.node[1].output, 0, "x"), '"x" is defined twice'),
        (lambda m: setattr(m.graph.output[0], "name", "y"), 'nothing defines the output "y"'),
        (lambda m: m.graph.ClearField("output"), "no outputs"),
        (lambda m: setattr(m.opset_import[0], "version", 6), "opset 6, and Add has changed"),
        (lambda m: setattr(m.opset_import[0], "version", 99), "opset 99; opsets 7 to"),
        (lambda m: setattr(m.graph.initializer[0], "raw_data", b"abc"), "it has 3 bytes"),
        (lambda m: m.graph.input[0].type.tensor_type.ClearField("shape"), "gives no shape"),
    ],
)
def test_bad_graph(tmp_path, g, damage, message):
    model = g.model(g.Relu(g.input(2) + g.weights(2)))
    damage(model)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert_refused(tmp_path / "m.onnx", message)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_bytes_raise_an_error_or_make_another_model(seed):
    g = Graph()
    outputs = blocks.encoder(g, 4, 2, 1) if seed % 2 else blocks.classifier(g, channels=2)
    intact = g.model(*outputs).SerializeToString()
    feed = g.feed(height=9, width=9)
    chance = random.Random(seed)
    finished = 0
    for _ in range(500):
        damaged = bytearray(intact)
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 2, 3, 7, 49, 50, 127, 255])
        with contextlib.suppress(ingot.Error):
            outputs = CPU.build(damaged, threads=1).run(feed)
            finished += all(isinstance(array, np.ndarray) for array in outputs.values())
    assert 0 < finished < 500
