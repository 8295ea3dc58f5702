"""Non-maximum suppression and YOLO decoding in NumPy, class by class as they are specified."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def corners_of(centred):
    centre, size = centred[..., :2], centred[..., 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def iou(box, others, box_margin=0, shared_margin=0):
    def ordered(b):
        return np.minimum(b[..., :2], b[..., 2:]), np.maximum(b[..., :2], b[..., 2:])

    (low, high), (lows, highs) = ordered(box), ordered(others)
    sides = np.minimum(high, highs) - np.maximum(low, lows)
    shared = np.where((sides >= 0).all(-1), (sides + shared_margin).prod(-1), 0)
    both = (high - low + box_margin).prod() + (highs - lows + box_margin).prod(-1) - shared
    return np.divide(shared, both, out=np.zeros_like(shared), where=shared > 0)


def diou(box, others, beta):
    distance = (((box[:2] + box[2:]) - (others[:, :2] + others[:, 2:])) ** 2).sum(-1) / 4
    sides = np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2])
    return iou(box, others) - (distance / (sides**2).sum(-1)) ** beta


def best_first(scores, pairs):
    """`pairs` are rows of a box and a class."""
    return pairs[np.lexsort((pairs[:, 1], pairs[:, 0], -scores[tuple(pairs.T)]))]


def greedy(boxes, pairs, suppresses, most):
    kept = []
    while len(pairs) and len(kept) < most:
        kept.append(pairs[0])
        pairs = pairs[1:][~suppresses(boxes[tuple(pairs[0])], boxes[tuple(pairs[1:].T)])]
    return kept


def detections(boxes, scores, groups_of, suppresses, most, padding_class=0):
    """Counts, boxes, scores and classes. `groups_of(scores)` lists the pairs that compete."""
    images = len(scores)
    if boxes.ndim == 3:
        boxes = boxes[:, :, np.newaxis]
    boxes = np.broadcast_to(boxes.astype(np.float64), (*scores.shape, 4))
    result = [np.zeros(shape) for shape in [(images, 1), (images, most, 4), (images, most)]]
    result.append(np.full((images, most), padding_class))
    for image, (all_boxes, all_scores) in enumerate(zip(boxes, scores, strict=True)):
        groups = groups_of(all_scores)
        kept = [pair for group in groups for pair in greedy(all_boxes, group, suppresses, most)]
        pairs = best_first(all_scores, np.array(kept, int).reshape(-1, 2))[:most]
        result[0][image] = len(pairs)
        result[1][image, : len(pairs)] = all_boxes[tuple(pairs.T)]
        result[2][image, : len(pairs)] = all_scores[tuple(pairs.T)]
        result[3][image, : len(pairs)] = pairs[:, 1]
    return result


def by_class(pairs, background=-1):
    labels = [label for label in np.unique(pairs[:, 1]) if label != background]
    return [pairs[pairs[:, 1] == label] for label in labels]


def efficient_nms(fields, boxes, scores, anchors=None):
    boxes = boxes.astype(np.float64)
    if anchors is not None:
        anchors = anchors.astype(np.float64)
        anchors = anchors[:, :, np.newaxis] if boxes.ndim == 4 else anchors
        place, size = anchors[..., :2], anchors[..., 2:]
        centred = [boxes[..., :2] * size + place, size * np.exp(boxes[..., 2:])]
        boxes = np.concatenate(centred, -1) if fields["box_coding"] else boxes + anchors
    boxes = corners_of(boxes) if fields["box_coding"] else boxes
    scores = sigmoid(scores) if fields["score_activation"] else scores.astype(np.float64)

    def groups_of(image):
        pairs = np.argwhere(image >= np.float32(fields["score_threshold"]))
        pairs = best_first(image, pairs[pairs[:, 1] != fields["background_class"]])[:5000]
        return [pairs] if fields.get("class_agnostic") else by_class(pairs)

    def suppresses(box, others):
        return iou(box, others) >= np.float32(fields["iou_threshold"])

    return detections(boxes, scores, groups_of, suppresses, fields["max_output_boxes"])


def batched_nms(fields, boxes, scores):
    margin = 1 - fields.get("isNormalized", 1)
    shared_margin = margin * fields.get("caffeSemantics", 1)

    def groups_of(image):
        pairs = best_first(image, np.argwhere(image > np.float32(fields["scoreThreshold"])))
        return [group[: fields["topK"]] for group in by_class(pairs, fields["backgroundLabelId"])]

    def suppresses(box, others):
        return iou(box, others, margin, shared_margin) > np.float32(fields["iouThreshold"])

    scores = scores.astype(np.float64)
    result = detections(boxes, scores, groups_of, suppresses, fields["keepTopK"], -1)
    if fields.get("clipBoxes", 1):
        result[1] = result[1].clip(0, 1)
    return result


def yolo_nms(fields, boxes, scores):
    kind = fields.get("nms_kind", "default")
    beta = fields.get("beta_nms", 0.6) if kind == "diounms" else 0.6

    def groups_of(image):
        pairs = np.argwhere(image > np.float32(fields["score_threshold"]))
        return by_class(best_first(image, pairs))

    def suppresses(box, others):
        measure = iou(box, others) if kind == "default" else diou(box, others, beta)
        return measure > np.float32(fields.get("iou_threshold", 0.45))

    scores = scores.astype(np.float64)
    return detections(boxes, scores, groups_of, suppresses, fields["max_output_boxes"])


def yolo_layer(fields, x):
    """The activated input, the boxes and the scores."""
    images, _, rows, columns = x.shape
    anchors = np.reshape(fields["anchors"], (-1, 2))[fields["mask"]]
    anchors = anchors / (fields["net_width"], fields["net_height"])
    raw = np.moveaxis(x.astype(np.float64).reshape(images, len(anchors), -1, rows, columns), 2, -1)
    active = raw.copy() if fields.get("new_coords") else sigmoid(raw)
    active[..., 2:4] = raw[..., 2:4]
    scale = fields.get("scale_xy", 1)
    active[..., :2] = active[..., :2] * scale - (scale - 1) / 2
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)
    centres = (cells + active[..., :2]) / (columns, rows)
    factors = 4 * raw[..., 2:4] ** 2 if fields.get("new_coords") else np.exp(raw[..., 2:4])
    boxes = corners_of(np.concatenate([centres, factors * anchors[:, None, None]], -1))
    objectness = active[..., 4:5]
    scores = (
        objectness * active[..., 5:] * (objectness > fields.get("objectness_threshold", -np.inf))
    )
    return (
        np.moveaxis(active, -1, 2).reshape(x.shape),
        boxes.reshape(images, -1, 4),
        scores.reshape(images, -1, fields["classes"]),
    )
