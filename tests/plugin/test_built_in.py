"""The built-in plugins."""

import ingot
import numpy as np
import pytest
from onnx import numpy_helper

from support.detection_cases import (
    BATCHED,
    EFFICIENT,
    HEAD,
    HEAD_CASES,
    NMS_CASES,
    YOLO,
    check_head,
)
from support.targets import CPU


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", NMS_CASES)
def test_suppression_matches_numpy(exact_target, name, dtype):
    NMS_CASES[name].check(exact_target, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", HEAD_CASES)
def test_a_yolo_head_matches_numpy(exact_target, name, dtype):
    check_head(exact_target, HEAD_CASES[name], dtype)


def test_fields_are_taken_as_exporters_write_them(g):
    fields = EFFICIENT | {
        "background_class": [-1],
        "iou_threshold": 1,
        "box_coding": numpy_helper.from_array(np.int32([0])),
    }
    boxes, scores = g.given([[[0, 0, 1, 1]]]), g.given([[[0.1, 0.9]]])
    outputs = g.node(
        "EfficientNMS_TRT",
        boxes,
        scores,
        outputs=4,
        plugin_version="1",
        plugin_namespace="",
        **fields,
    )
    found = CPU.build(g.model(*outputs)).run(g.feed())
    assert (found[outputs[0].name].tolist(), found[outputs[3].name][0, 0]) == ([[1]], 1)


@pytest.mark.parametrize(
    ("op_type", "shapes", "fields", "message"),
    [
        ("EfficientNMS_TRT", [(1, 9, 5), (1, 9, 3)], EFFICIENT, r"last size: \[5\] is not \[4\]"),
        ("EfficientNMS_TRT", [(1, 9, 4), (1, 8, 3)], EFFICIENT, r"rows of scores: \[9\] is not"),
        ("EfficientNMS_TRT", [(1, 9, 4)], EFFICIENT, "input 1 is missing"),
        ("EfficientNMS_TRT", [(1, 9, 4), (1, 9, 3), (1, 8, 4)], EFFICIENT, "anchors and the boxes"),
        ("EfficientNMS_TRT", [(1, 9, 4), (1, 9, 3)], EFFICIENT | {"box_coding": 2}, "from 0 to 1"),
        ("BatchedNMS_TRT", [(1, 9, 1, 4), (1, 9, 2)], BATCHED, "numClasses"),
        ("BatchedNMS_TRT", [(1, 9, 3, 4), (1, 9, 3)], BATCHED, "shareLocation"),
        ("YoloNMS", [(1, 9, 4), (1, 9, 3)], YOLO | {"nms_kind": "soft"}, 'is "soft", but must'),
        ("YoloLayer", [(1, 47, 2, 2)], HEAD, r"\[47\] is not \[48\]"),
        (
            "YoloLayer",
            [(1, 48, 2, 2)],
            HEAD | {"mask": [0, 1, 4]},
            "anchor 4, but there are only 4",
        ),
    ],
)
def test_a_bad_node_is_refused(g, op_type, shapes, fields, message):
    y = g.node(op_type, *(g.input(*shape) for shape in shapes), name="last", **fields)
    with pytest.raises(ingot.Error, match=f'node "last".*{message}'):
        CPU.build(g.model(y))


def test_dynamic_sizes_that_do_not_fit_fail_the_run(g):
    inputs = g.input(1, "a", "sets", 4), g.input(1, "b", 3)
    engine = CPU.build(g.model(g.node("EfficientNMS_TRT", *inputs, **EFFICIENT)))
    with pytest.raises(ingot.Error, match=r"rows of scores: \[4\] is not \[5\]"):
        engine.run(g.feed(a=4, b=5))
    with pytest.raises(ingot.Error, match="one box for all classes, or one for each"):
        engine.run(g.feed(sets=2))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_kernels_compile_without_a_gpu(g, nvrtc, dtype):
    decoded = g.YoloLayer(g.input(1, 48, 2, 2, dtype=dtype), outputs=2, **HEAD)
    inputs = g.input(1, 9, 4, dtype=dtype), g.input(1, 9, 3, dtype=dtype)
    model = g.model(*decoded, g.YoloNMS(*inputs, **YOLO))
    arch = "sm_75" if dtype == np.float16 else "sm_90"
    steps = ingot.build(model, "cuda", arch=arch, opt_level=0).inspect()["steps"]
    assert [step["on_host"] for step in steps if step["kind"] == "plugin"] == [False, False]
