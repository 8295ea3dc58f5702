"""Writes Darknet's files for YOLO networks, with seeded weights, and runs them in OpenCV."""

import numpy as np
import pytest

from support import detection


class Detector:
    """Adds layers to a .cfg, and their weights to a list."""

    def __init__(self, width, height, classes):
        self.shape = (3, height, width)
        self.classes = classes
        self.lines = ["[net]", "batch=64", f"width={width}", f"height={height}", "channels=3"]
        self.weights = []
        self.channels = []
        self.nms = {}
        self._random = np.random.default_rng(4)

    def layer(self, section, channels=None, **keys):
        """Returns the layer's number."""
        self.lines += ["", f"[{section}]"]
        for key, value in keys.items():
            self.lines.append(f"{key}={','.join(map(str, np.atleast_1d(value)))}")
        self.channels.append(channels or self.channels[-1])
        return len(self.channels) - 1

    def conv(self, filters, size, activation="leaky", bias=None, **keys):
        depth = (self.channels[-1] if self.channels else 3) // keys.get("groups", 1) * size**2
        random = self._random
        self.weights.append(random.normal(0, 0.1, filters) if bias is None else bias)
        if bias is None:
            scale, variance = random.uniform(0.8, 1.2, (2, filters))
            self.weights += [scale, random.normal(0, 0.1, filters), variance]
            keys["batch_normalize"] = 1
        self.weights.append(random.normal(0, np.sqrt(1.7 / depth), filters * depth))
        keys = {"stride": 1, **keys, "size": size, "pad": 1, "activation": activation}
        return self.layer("convolutional", filters, filters=filters, **keys)

    def route(self, *layers, **keys):
        channels = sum(self.channels[layer] for layer in layers) // keys.get("groups", 1)
        return self.layer("route", channels, layers=layers, **keys)

    def head(self, mask, **keys):
        # Typical scores lie near the threshold, and further below it where there are many boxes.
        objectness, likelihood = (-0.5, -1.5) if self.shape[2] > 400 else (0.5, -0.4)
        bias = np.tile([0, 0, 0, 0, objectness] + [likelihood] * self.classes, len(mask))
        activation = "logistic" if keys.get("new_coords") else "linear"
        self.conv(len(bias), 1, activation, bias)
        anchors = [10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319]
        self.layer(
            "yolo", mask=mask, anchors=anchors, classes=self.classes, num=6, jitter=0.3, **keys
        )
        self.nms = {key: keys[key] for key in ["nms_kind", "beta_nms"] if key in keys}

    def save(self, folder):
        cfg, weights = folder / "net.cfg", folder / "net.weights"
        cfg.write_text("\n".join(self.lines) + "\n")
        header = np.array([0, 2, 5, 0, 0], "<i4").tobytes()
        weights.write_bytes(header + np.concatenate(self.weights).astype("<f4").tobytes())
        return cfg, weights

    def images(self, count):
        """Squares of colour, so that places differ as they do in a photo."""
        channels, height, width = self.shape
        squares = np.random.default_rng(7).random((count, channels, height // 16, width // 16))
        return squares.repeat(16, 2).repeat(16, 3).astype(np.float32)


def _two_heads(net, trunk, lateral, width, masks, **keys):
    net.conv(2 * width, 3)
    net.head(masks[0], **keys)
    net.route(trunk - len(net.channels))
    net.conv(width // 2, 1)
    net.layer("upsample", stride=2)
    net.route(-1, lateral)
    net.conv(width, 3)
    net.head(masks[1], **keys)
    return net


def v4_tiny(side=416, classes=80, width=32):
    """With the defaults, this is the stock network."""
    net = Detector(side, side, classes)
    net.conv(width, 3, stride=2)
    net.conv(2 * width, 3, stride=2)
    for filters in [2 * width, 4 * width, 8 * width]:
        net.conv(filters, 3)
        net.route(-1, groups=2, group_id=1)
        net.conv(filters // 2, 3)
        net.conv(filters // 2, 3)
        net.route(-1, -2)
        lateral = net.conv(filters, 1)
        net.route(-6, -1)
        net.layer("maxpool", size=2, stride=2)
    net.conv(16 * width, 3)
    trunk = net.conv(8 * width, 1)
    keys = {"scale_x_y": 1.05, "nms_kind": "greedynms", "beta_nms": 0.6}
    return _two_heads(net, trunk, lateral, 8 * width, [(3, 4, 5), (1, 2, 3)], **keys)


def v3_tiny():
    """Narrow, and not square. Its last pool keeps the size, by padding one side."""
    net = Detector(160, 96, 5)
    for filters in [8, 8, 16, 16, 32]:
        lateral = net.conv(filters, 3)
        net.layer("maxpool", size=2, stride=2)
    net.conv(32, 3)
    net.layer("maxpool", size=2, stride=1)
    return _two_heads(net, net.conv(16, 1), lateral, 16, [(3, 4, 5), (0, 1, 2)])


def v4_blocks(**head_keys):
    """One of each block of the full networks: residual, cross-stage and pyramid pooling."""
    net = Detector(128, 96, 4)
    net.conv(8, 3, "mish", stride=2)
    for filters in [16, 32]:
        lateral = len(net.channels) - 1
        net.conv(filters, 3, "mish", stride=2)
        net.conv(filters, 1, "mish")
        net.route(-2)
        net.conv(filters, 1, "swish")
        net.conv(filters // 2, 1, "mish")
        net.conv(filters, 3, "mish", groups=2)
        net.layer("shortcut", **{"from": -3}, activation="linear")
        net.conv(filters, 1, "relu")
        net.route(-1, -7)
        net.conv(filters, 1, "mish")
    for size, back in [(5, -2), (9, -4)]:
        net.layer("maxpool", size=size, stride=1)
        net.route(back)
    net.layer("maxpool", size=13, stride=1)
    net.route(-1, -3, -5, -6)
    return _two_heads(net, net.conv(16, 1), lateral, 16, [(2, 3), (0, 1)], **head_keys)


def detect_with_opencv(cfg, weights, images, nms):
    """OpenCV runs the layers and decodes the boxes, and NumPy suppresses them."""
    cv2 = pytest.importorskip("cv2")
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        pytest.skip("OpenCV 5 does not read Darknet's files")
    net = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    rows = []
    for image in images:
        net.setInput(image[np.newaxis])
        rows.append(np.concatenate(net.forward(net.getUnconnectedOutLayersNames())))
    rows = np.array(rows)
    fields = {"score_threshold": 0.25, "max_output_boxes": 100, **nms}
    found = detection.yolo_nms(fields, detection.corners_of(rows[..., :4]), rows[..., 5:])
    return dict(zip(["count", "boxes", "scores", "classes"], found, strict=True))


def share_found(actual, expected, least_overlap, score_tolerance):
    """The share of the expected detections that have a twin. Close scores may change places."""
    has_twin = []
    for image, (count,) in enumerate(expected["count"].astype(int)):
        boxes, scores, classes = (actual[name][image] for name in ["boxes", "scores", "classes"])
        for place in range(count):
            is_twin = classes == expected["classes"][image, place]
            is_twin &= abs(scores - expected["scores"][image, place]) <= score_tolerance
            is_twin &= detection.iou(expected["boxes"][image, place], boxes) >= least_overlap
            has_twin.append(is_twin.any())
    assert len(has_twin) >= 20
    return np.mean(has_twin)
