"""Pictures a second of a trained ResNet-50 in INT8, with 8-bit pictures already on the GPU.

The engine that is timed is first compared with the FP32 model, on photos it was not calibrated on.
Its accuracy is then measured on Fashion-MNIST's labels, through a linear layer that is fitted to
the FP32 model's outputs for other pictures of that set.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import ingot
import numpy as np
import timm
import torch

from bench.harness import checks, common, contest
from bench.harness.cuda_graphs import GraphTimer
from bench.models import fashion_networks, real_data, zoo

INPUT = "input"
SAMPLES = 64
TARGET_PER_SECOND = 90_000
# INT8 on the CPU gives 0.05 for these weights, and other quantisers 0.08 and more.
MOST_ERROR = 0.07
MOST_POINTS_LOST = 1.0
# Of Fashion-MNIST's 10,000 test pictures, these many fit the layer. The rest are the test.
FITTED = 5000
PICTURE = "uint8 channels_last mean:{} std:{}".format(
    *(",".join(map(str, 255 * each)) for each in (real_data.MEAN, real_data.DEVIATION))
)


def trained_model(folder: Path) -> Path:
    path = folder / "trained_resnet50_any_batch.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        network = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": {INPUT: {0: "batch"}}}
        zoo.write_onnx(network.eval(), real_data.crops("test", 1)[0], path, options)
    return path


def garments() -> tuple[np.ndarray, np.ndarray]:
    """As bytes of the model's size, and their labels."""
    images, labels = fashion_networks.data("t10k")
    grey = torch.from_numpy(255 * (images - images.min()) / np.ptp(images))
    large = torch.nn.functional.interpolate(grey, size=224, mode="bilinear").round().byte()
    return np.repeat(large[:, 0, :, :, None].numpy(), 3, axis=3), labels


def build_engine(path: Path, batch: int, precision: str, pictures: np.ndarray) -> Any:
    """`pictures` are for calibration."""
    largest = (batch, *pictures.shape[1:])
    return ingot.build(
        path,
        "cuda",
        precision,
        shapes={INPUT: [(1, *largest[1:]), largest, largest]},
        opt_level=1 if precision == "int8" else 0,
        calibration_data=[{INPUT: each[None]} for each in pictures]
        if precision == "int8"
        else None,
        io_formats={INPUT: PICTURE},
    )


def logits_of(context: Any, pictures: np.ndarray, batch: int) -> np.ndarray:
    """From the kernels of the timed batch, which repeats its pictures if they are too few."""
    parts = []
    for first in range(0, len(pictures), batch):
        part = pictures[first : first + batch]
        whole = torch.from_numpy(part[np.arange(batch) % len(part)]).cuda()
        context.set_inputs({INPUT: whole})
        context.enqueue()
        (logits,) = context.outputs().values()
        parts.append(logits[: len(part)].copy())
    return np.concatenate(parts)


def is_close_on_photos(path: Path, context: Any, batch: int) -> bool:
    reference = checks.onnx_runtime(path, common.cores())
    logits = [reference(crop) for crop in real_data.crops("test", SAMPLES)]
    expected = np.concatenate([next(iter(outputs.values())) for outputs in logits])
    actual = logits_of(context, real_data.pictures("test", SAMPLES), batch)
    error = checks.relative_error(actual, expected)
    agreement = np.mean(actual.argmax(1) == expected.argmax(1))
    print(f"- Error against FP32: {error:.3f}, of {MOST_ERROR} allowed")
    print(f"- The top class is FP32's for {agreement:.1%} of the photos")
    return bool(error <= MOST_ERROR)


def keeps_accuracy(wide: np.ndarray, narrow: np.ndarray, labels: np.ndarray) -> bool:
    """Takes the logits in FP32 and in INT8. The layer is a ridge regression."""
    mean = wide[:FITTED].mean(axis=0)
    features = (wide[:FITTED] - mean).astype(np.float64)
    products = features.T @ features
    penalty = np.mean(np.diag(products)) * np.eye(len(products)) / 10
    layer = np.linalg.solve(products + penalty, features.T @ np.eye(10)[labels[:FITTED]])
    fp32, int8 = (
        100 * np.mean(((logits[FITTED:] - mean) @ layer).argmax(1) == labels[FITTED:])
        for logits in (wide, narrow)
    )
    print(f"- Top-1 on Fashion-MNIST: {fp32:.2f}% in FP32 and {int8:.2f}% in INT8")
    return bool(int8 >= fp32 - MOST_POINTS_LOST)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_zoo_option(parser)
    parser.add_argument("--batch", type=common.positive, default=1024)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        common.log("skipped: PyTorch finds no CUDA GPU")
        return 1
    path = trained_model(args.zoo)
    pictures, labels = garments()
    samples = np.concatenate([real_data.pictures("calibration", SAMPLES), pictures[:SAMPLES]])
    with common.private_cache():
        wide = build_engine(path, args.batch, "fp32", samples).create_context()
        context = build_engine(path, args.batch, "int8", samples).create_context()
    print(f"{torch.cuda.get_device_name()}, batch {args.batch}")
    logits = [logits_of(each, pictures, args.batch) for each in (wide, context)]
    is_accurate = keeps_accuracy(logits[0], logits[1], labels)
    is_accurate &= is_close_on_photos(path, context, args.batch)
    timed = torch.from_numpy(np.resize(samples[:SAMPLES], (args.batch, *samples.shape[1:]))).cuda()
    context.set_inputs({INPUT: timed})
    timer = GraphTimer()
    timer.warm_up(timer.replay_of(context))
    ms = statistics.median(timer.time_replays(timer.replay_of(context), 10) for _ in range(7))
    per_second = 1e3 * args.batch / ms
    print(f"- {ms:.2f} ms a batch, {per_second:,.0f} pictures a second")
    is_fast = contest.meets("Share of the target", per_second / TARGET_PER_SECOND, 1)
    return 0 if is_fast and is_accurate else 1


if __name__ == "__main__":
    sys.exit(main())
