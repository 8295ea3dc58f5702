"""Optimises, saves, reloads and runs a small trained network on Fashion-MNIST's test images.

The data set is by Zalando Research (MIT licence). train.py made the model.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import ingot
import numpy as np

import fashion_mnist

MODEL = Path(__file__).with_name("fashion.onnx")
BATCH = 250
SHOWN = 8


def build_and_save(path: Path, device: str) -> None:
    start = time.perf_counter()
    engine = ingot.build(str(MODEL), device=device)
    print(f"Built {MODEL.name} for {engine.device} in {time.perf_counter() - start:.2f} s")
    path.parent.mkdir(parents=True, exist_ok=True)
    engine.save(str(path))
    print(f"Saved {path} ({path.stat().st_size / 1000:.0f} KB)")


def classify(engine: "ingot.Engine", images: np.ndarray) -> np.ndarray:
    batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
    logits = [engine.run({"image": batch})["logits"] for batch in batches]
    return np.concatenate(logits).argmax(axis=1)


def median_seconds(engine: "ingot.Engine", images: np.ndarray, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        engine.run({"image": images})
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def show_answers(answers: np.ndarray, labels: np.ndarray) -> None:
    names = fashion_mnist.CLASSES
    print(f"\n  {'Image':<7}{'Answer':<13}Label")
    for index, (answer, label) in enumerate(zip(answers[:SHOWN], labels[:SHOWN], strict=True)):
        remark = "" if answer == label else "  (wrong)"
        print(f"  {index:<7}{names[answer]:<13}{names[label]}{remark}")
    print(f"\nAccuracy:   {np.mean(answers == labels):.2%} of {len(labels):,} test images")


def show_speed(engine: "ingot.Engine", images: np.ndarray) -> None:
    latency = median_seconds(engine, images[:1], runs=1000)
    throughput = BATCH / median_seconds(engine, images[:BATCH], runs=40)
    print(f"Latency:    {1e3 * latency:.3f} ms at batch 1")
    print(f"Throughput: {throughput:,.0f} images/s at batch {BATCH}")
    print("Times are medians from NumPy array to NumPy array, any transfers included.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("build/demo"), metavar="DIR", help="where the engine goes"
    )
    parser.add_argument("--device", default="auto", help="auto (default), cpu or cuda")
    parser.add_argument("--data", type=Path, default=fashion_mnist.FOLDER, metavar="DIR")
    args = parser.parse_args()

    images, labels = fashion_mnist.load("t10k", args.data)
    path = args.out / "fashion.engine"
    build_and_save(path, args.device)
    start = time.perf_counter()
    engine = ingot.load(str(path))
    print(f"Reloaded it in {1e3 * (time.perf_counter() - start):.1f} ms")
    show_answers(classify(engine, images), labels)
    show_speed(engine, images)
    print("Fashion-MNIST is by Zalando Research (MIT licence).")


if __name__ == "__main__":
    try:
        main()
    except (ingot.Error, OSError) as error:
        sys.exit(f"error: {error}")
