"""Pictures a second of a trained ResNet-50 in INT8, with 8-bit pictures already on the GPU.

The engine that is timed is first compared with the FP32 model, on photos it was not calibrated on.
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
from bench.models import real_data, zoo

INPUT = "input"
SAMPLES = 64
TARGET_PER_SECOND = 90_000
# INT8 on the CPU gives 0.05 for these weights, and other quantisers 0.08 and more.
MOST_ERROR = 0.07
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


def build_engine(path: Path, batch: int) -> Any:
    pictures = real_data.pictures("calibration", SAMPLES)
    largest = (batch, *pictures.shape[1:])
    return ingot.build(
        path,
        "cuda",
        "int8",
        shapes={INPUT: [(1, *largest[1:]), largest, largest]},
        calibration_data=[{INPUT: picture[None]} for picture in pictures],
        io_formats={INPUT: PICTURE},
    )


def is_accurate(path: Path, context: Any, batch: int) -> bool:
    """Checks the kernels of the timed batch, which repeats the test photos."""
    pictures = real_data.pictures("test", SAMPLES)
    reference = checks.onnx_runtime(path, common.cores())
    logits = [reference(crop) for crop in real_data.crops("test", SAMPLES)]
    expected = np.concatenate([next(iter(outputs.values())) for outputs in logits])
    expected = np.resize(expected, (batch, expected.shape[1]))
    context.set_inputs({INPUT: torch.from_numpy(np.resize(pictures, (batch, 224, 224, 3))).cuda()})
    context.enqueue()
    (actual,) = context.outputs().values()
    error = checks.relative_error(actual, expected)
    agreement = np.mean(actual.argmax(1) == expected.argmax(1))
    print(f"- Error against FP32: {error:.3f}, of {MOST_ERROR} allowed")
    print(f"- The top class is FP32's for {agreement:.1%} of the photos")
    return bool(error <= MOST_ERROR)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_zoo_option(parser)
    parser.add_argument("--batch", type=common.positive, default=1024)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        common.log("skipped: PyTorch finds no CUDA GPU")
        return 1
    path = trained_model(args.zoo)
    with common.private_cache():
        engine = build_engine(path, args.batch)
    context = engine.create_context()
    print(f"{torch.cuda.get_device_name()}, batch {args.batch}")
    if not is_accurate(path, context, args.batch):
        return 1
    timer = GraphTimer()
    timer.warm_up(timer.replay_of(context))
    ms = statistics.median(timer.time_replays(timer.replay_of(context), 10) for _ in range(7))
    per_second = 1e3 * args.batch / ms
    print(f"- {ms:.2f} ms a batch, {per_second:,.0f} pictures a second")
    return 0 if contest.meets("Share of the target", per_second / TARGET_PER_SECOND, 1) else 1


if __name__ == "__main__":
    sys.exit(main())
