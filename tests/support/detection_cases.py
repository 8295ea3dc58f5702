"""The built-in plugins' cases, which the CPU's tests and the GPU's share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support import detection
from support.graphs import Graph

EFFICIENT = {
    "score_threshold": 0.25,
    "iou_threshold": 0.45,
    "max_output_boxes": 50,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
}
BATCHED = {
    "shareLocation": 1,
    "backgroundLabelId": -1,
    "numClasses": 3,
    "topK": 200,
    "keepTopK": 50,
    "scoreThreshold": 0.25,
    "iouThreshold": 0.45,
}
YOLO = {"score_threshold": 0.25, "max_output_boxes": 200}
HEAD = {
    "classes": 11,
    "anchors": [10.0, 14.0, 23.0, 27.0, 37.0, 58.0, 81.0, 82.0],
    "mask": [3, 1, 2],
    "net_width": 96,
    "net_height": 64,
}
_KINDS = {
    "EfficientNMS_TRT": (EFFICIENT, detection.efficient_nms),
    "BatchedNMS_TRT": (BATCHED, detection.batched_nms),
    "BatchedNMSDynamic_TRT": (BATCHED, detection.batched_nms),
    "YoloNMS": (YOLO, detection.yolo_nms),
}


def scene(images=2, boxes=300, classes=3, sets=None, scale=1, scores=None, centred=False):
    """Makes boxes that often overlap, and their scores."""

    def make(random):
        shape = (images, boxes, 2) if sets is None else (images, boxes, sets, 2)
        coded = np.concatenate([random.random(shape), random.uniform(0.2, 0.5, shape)], -1) * scale
        drawn = random.random((images, boxes, classes))
        return [coded if centred else detection.corners_of(coded), (scores or np.asarray)(drawn)]

    return make


def with_anchors(sets, centred):
    def make(random):
        anchors, scores = scene(centred=centred)(random)
        return [random.normal(0, 0.1, anchors.shape), scores, anchors[:sets]]

    return make


def swapped_corners(random):
    boxes, scores = scene()(random)
    boxes[:, ::2] = boxes[:, ::2][..., [2, 1, 0, 3]]
    return [boxes, scores]


def on_both_thresholds(_):
    """The second box overlaps the first by exactly a half, and the third has exactly 0.25."""
    return [
        np.array([[[0, 0, 1, 1], [0, 0, 1, 0.5], [2, 2, 3, 3]]]),
        np.array([[[0.75], [0.5], [0.25]]]),
    ]


def chain(_):
    """Each box suppresses only the next, so whether one is kept depends on all before it."""
    left = np.arange(1500.0)
    boxes = np.stack([left, 0 * left, left + 3, 0 * left + 1], -1)
    return [boxes[np.newaxis], np.linspace(1, 0.3, 1500).reshape(1, -1, 1)]


def one_image_empty(scores):
    scores[0] = 0
    return scores


def coarse(scores):
    return np.round(scores * 4) / 4


@dataclass(frozen=True)
class Case:
    op_type: str
    changes: dict
    make: Callable

    def check(self, target, dtype):
        defaults, reference = _KINDS[self.op_type]
        fields = defaults | self.changes
        arrays = [array.astype(dtype) for array in self.make(np.random.default_rng(1))]
        g = Graph()
        inputs = [g.input("n", "b", *a.shape[2:], dtype=dtype) for a in arrays[:2]]
        inputs += [g.constant(anchors) for anchors in arrays[2:]]
        outputs = g.node(self.op_type, *inputs, outputs=4, domain="TRT", **fields)
        engine = target.build(g.model(*outputs))
        assert not any(step["on_host"] for step in engine.inspect()["steps"])

        expected = reference(fields, *arrays)
        is_batched = self.op_type.startswith("Batched")
        types = [np.int32, dtype, dtype, dtype if is_batched else np.int32]
        if self.op_type == "BatchedNMS_TRT":
            expected[0] = expected[0][:, 0]
        tolerance = 1e-3 if dtype == np.float16 else 1e-6
        # On a GPU, the second run is captured and the third is replayed.
        for _ in range(3):
            found = engine.run({"x": arrays[0], "x1": arrays[1]})
            for output, wanted, wanted_type in zip(outputs, expected, types, strict=True):
                actual = found[output.name]
                assert (actual.dtype, actual.shape) == (wanted_type, wanted.shape)
                np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


def efficient(make, **changes):
    return Case("EfficientNMS_TRT", changes, make)


def batched(make, **changes):
    return Case("BatchedNMSDynamic_TRT", changes, make)


NMS_CASES = {
    "efficient": efficient(scene()),
    "efficient-padded": efficient(scene(boxes=7)),
    "efficient-nothing-found": efficient(scene(scores=lambda s: s / 8)),
    "efficient-one-image-empty": efficient(scene(images=3, scores=one_image_empty)),
    "efficient-no-boxes": efficient(scene(boxes=0)),
    "efficient-no-images": efficient(scene(images=0)),
    "efficient-ties": efficient(scene(scores=coarse), max_output_boxes=300),
    "efficient-nan": efficient(scene(scores=lambda s: np.where(s > 0.8, np.nan, s))),
    "efficient-thresholds": efficient(on_both_thresholds, iou_threshold=0.5),
    "efficient-swapped-corners": efficient(swapped_corners),
    "efficient-centres": efficient(scene(centred=True), box_coding=1),
    "efficient-logits": efficient(scene(scores=lambda s: 40 * s - 38), score_activation=1),
    "efficient-background": efficient(scene(), background_class=1),
    "efficient-agnostic": efficient(scene(), class_agnostic=1),
    "efficient-box-per-class": efficient(scene(sets=3)),
    "efficient-shared-anchors": efficient(with_anchors(1, True), box_coding=1),
    "efficient-corner-anchors": efficient(with_anchors(2, False)),
    "efficient-chain": efficient(chain, max_output_boxes=1000),
    "efficient-5000-best": efficient(scene(1, 2000, 20), max_output_boxes=3000),
    "efficient-5000-of-ties": efficient(scene(2, 3000, 8, scores=coarse), max_output_boxes=1500),
    "efficient-8400-by-80": efficient(scene(1, 8400, 80), max_output_boxes=100),
    "batched-static": Case("BatchedNMS_TRT", {"scoreBits": 16}, scene(sets=1)),
    "batched-nothing-found": batched(scene(sets=1, scores=lambda s: s / 8)),
    "batched-thresholds": batched(on_both_thresholds, iouThreshold=0.5, numClasses=1, clipBoxes=0),
    "batched-box-per-class": batched(scene(sets=3), shareLocation=0, backgroundLabelId=0),
    "batched-top-k": batched(scene(sets=1, scores=coarse), topK=20),
    "batched-large-top-k": batched(scene(1, 2500, sets=1), topK=900, keepTopK=900),
    "batched-pixels": batched(scene(sets=1, scale=16), isNormalized=0, clipBoxes=0),
    "batched-not-caffe": batched(scene(sets=1, scale=16), isNormalized=0, caffeSemantics=0),
    "batched-negative-scores": batched(scene(sets=1, scores=np.negative), scoreThreshold=-0.5),
    "yolo": Case("YoloNMS", {}, scene()),
    "yolo-greedynms": Case("YoloNMS", {"nms_kind": "greedynms", "beta_nms": 2.0}, scene()),
    "yolo-diounms": Case("YoloNMS", {"nms_kind": "diounms", "beta_nms": 0.9}, scene()),
    "yolo-no-limit": Case("YoloNMS", {"max_output_boxes": 2000}, scene(1, 3000, 4)),
}

HEAD_CASES = {
    "v3": {},
    "v4": {"scale_xy": 1.2, "objectness_threshold": 0.4},
    "new-coords": {"scale_xy": 2.0, "new_coords": 1},
}


def check_head(target, changes, dtype):
    fields = HEAD | changes
    g = Graph()
    x = g.input("n", 48, "h", "w", dtype=dtype)
    outputs = [g.YoloLayer(x, decode=0, **fields), *g.YoloLayer(x, outputs=2, **fields)]
    engine = target.build(g.model(*outputs))
    tolerance = 2e-3 if dtype == np.float16 else 1e-5
    for sizes in [{"n": 1, "h": 2, "w": 3}, {"n": 3, "h": 7, "w": 5}]:
        feed = g.feed(**sizes)
        found = engine.run(feed)
        for output, wanted in zip(outputs, detection.yolo_layer(fields, feed["x"]), strict=True):
            assert found[output.name].dtype == dtype
            np.testing.assert_allclose(found[output.name], wanted, rtol=tolerance, atol=tolerance)
