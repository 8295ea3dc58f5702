"""Times EfficientNMS_TRT for 8,400 boxes and 80 classes, beside torchvision where it is installed.

    python -m bench.gpu.nms [--device cuda]

Ingot's time is that of a whole engine, from `ingot bench`, without transfers. The peer does the
same work: it thresholds, takes the best 5,000, calls batched_nms and keeps 100.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import ingot
import numpy as np

BOXES, CLASSES, KEPT, OVERLAP = 8400, 80, 100, 0.45


def scene(kind: str) -> tuple[np.ndarray, np.ndarray]:
    """A "photo" has 30 objects, each seen by 40 boxes. In "noise", all is uniformly random."""
    random = np.random.default_rng(0)
    centres, sizes = random.uniform(0, 640, (BOXES, 2)), random.uniform(20, 200, (BOXES, 2))
    scores = random.random((BOXES, CLASSES))
    if kind == "photo":
        scores = 0.005 * scores**20
        for seen in random.permutation(BOXES)[:1200].reshape(30, 40):
            centres[seen] = centres[seen[0]] + sizes[seen[0]] * random.normal(0, 0.03, (40, 2))
            sizes[seen] = sizes[seen[0]] * random.uniform(0.9, 1.1, (40, 2))
            scores[seen, random.integers(CLASSES)] = random.uniform(0.1, 0.95, 40)
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1), scores


def time_ingot(boxes: np.ndarray, scores: np.ndarray, threshold: float, device: str) -> float:
    network = ingot.Network()
    feed = {"boxes": boxes[np.newaxis], "scores": scores[np.newaxis]}
    inputs = [network.add_input(name, array.dtype, array.shape) for name, array in feed.items()]
    outputs = network.add(
        "EfficientNMS_TRT",
        *inputs,
        outputs=4,
        score_threshold=threshold,
        iou_threshold=OVERLAP,
        max_output_boxes=KEPT,
        background_class=-1,
        score_activation=0,
        box_coding=0,
    )
    for index, output in enumerate(outputs):
        network.add_output(f"y{index}", output)
    with tempfile.TemporaryDirectory() as name:
        engine = Path(name) / "nms.engine"
        ingot.build(network, device).save(engine)
        command = ["ingot", "bench", str(engine), "--json", "--duration", "0.2"]
        for input_name, array in feed.items():
            np.save(engine.with_name(f"{input_name}.npy"), array)
            command += ["--input", f"{input_name}={engine.with_name(input_name)}.npy"]
        return 1000 * float(json.loads(subprocess.check_output(command))["latency_ms"]["median"])


def time_peer(boxes: np.ndarray, scores: np.ndarray, threshold: float, device: str) -> float | None:
    try:
        import torch
        from torchvision.ops import batched_nms
    except ImportError:
        return None
    corners = torch.from_numpy(boxes).to(device).float()
    flat = torch.from_numpy(scores).to(device).float().flatten()
    times = []
    for _ in range(20):
        start = time.perf_counter()
        pairs = (flat >= threshold).nonzero()[:, 0]
        pairs = pairs[flat[pairs].topk(min(5000, len(pairs))).indices]
        kept = batched_nms(corners[pairs // CLASSES], flat[pairs], pairs % CLASSES, OVERLAP)[:KEPT]
        kept[0].item()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times EfficientNMS_TRT.")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    print("| Scene | Threshold | Type | Ingot, µs | torchvision, µs | Speed-up |")
    print("|---|---|---|---|---|---|")
    for kind, threshold in [("photo", 0.25), ("photo", 0.001), ("noise", 0.25)]:
        for dtype in ["float32", "float16"]:
            boxes, scores = (array.astype(dtype) for array in scene(kind))
            ours = time_ingot(boxes, scores, threshold, device)
            peer = time_peer(boxes, scores, threshold, device)
            versus = "skipped | " if peer is None else f"{peer:.0f} | {peer / ours:.1f}×"
            print(f"| {kind} | {threshold} | {dtype} | {ours:.1f} | {versus} |", flush=True)


if __name__ == "__main__":
    main()
