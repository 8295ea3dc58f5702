"""Perplexity and size of a language model with quantised weights, beside ONNX Runtime's quantiser.

The model comes from Hugging Face, and onnxruntime-genai's builder exports it in FP32.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from bench.harness import common
from bench.harness.common import Arrays
from bench.models import smollm

BLOCK_SIZE = 32
WINDOW = 256
SAMPLE_WINDOWS = 8


def quantised_by_peer(path: Path, is_symmetric: bool) -> Path:
    result = path.with_name(f"peer_{'symmetric' if is_symmetric else 'asymmetric'}.onnx")
    if not result.exists():
        quantiser = MatMulNBitsQuantizer(
            onnx.load(path), block_size=BLOCK_SIZE, is_symmetric=is_symmetric
        )
        quantiser.process()
        quantiser.model.save_model_to_file(str(result))
    return result


def prompts(path: Path, tokens: list[int], count: int) -> list[Arrays]:
    """Windows that are spread evenly over a text, each with an empty cache."""
    fixed = {"attention_mask": np.ones((1, WINDOW), np.int64), **smollm.empty_cache(path.parent)}
    starts = np.linspace(0, len(tokens) - WINDOW, count, dtype=int)
    return [{"input_ids": np.array([tokens[i : i + WINDOW]], np.int64), **fixed} for i in starts]


def perplexity(logits_of: Callable[[Arrays], np.ndarray], windows: list[Arrays]) -> float:
    losses = []
    for window in windows:
        logits = logits_of(window)[0, :-1]
        logits = logits - logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(WINDOW - 1), window["input_ids"][0, 1:]]
        losses.append(np.mean(np.log(np.exp(logits).sum(axis=1)) - chosen))
    return float(np.exp(np.mean(losses)))


def ingot_row(path: Path, windows: list[Arrays], **options: Any) -> tuple[float, int]:
    engine = ingot.build(path, "cpu", opt_level=0, cache=False, **options)
    return perplexity(lambda feed: engine.run(feed)["logits"], windows), len(engine.to_bytes())


def peer_row(path: Path, windows: list[Arrays]) -> tuple[float, int]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return perplexity(lambda feed: session.run(["logits"], feed)[0], windows), path.stat().st_size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=common.positive, default=16, help=f"of {WINDOW} tokens")
    common.add_zoo_option(parser)
    args = parser.parse_args()
    path = smollm.exported(args.zoo / "smollm2", "fp32")
    windows = prompts(path, smollm.reference_tokens(path.parent), args.windows)
    ours = {
        f"Ingot, {weights or 'FP32'}": ingot_row(path, windows, weights=weights)
        for weights in (None, "int8", "int4")
    }
    licence = (Path(__file__).parents[2] / "LICENSE").read_text()
    samples = prompts(path, smollm.tokens_of(path.parent, licence), SAMPLE_WINDOWS)
    ours["Ingot, int4 with samples"] = ingot_row(
        path, windows, weights="int4", calibration_data=samples
    )
    theirs = {
        f"ONNX Runtime, 4 bits, {name}": peer_row(quantised_by_peer(path, is_symmetric), windows)
        for name, is_symmetric in (("symmetric", True), ("asymmetric", False))
    }
    rows = [
        [name, f"{value:.2f}", f"{size / 1e6:.0f}"]
        for name, (value, size) in (ours | theirs).items()
    ]
    print(f"{smollm.NAME}, {args.windows} windows. {common.versions('onnxruntime')}.\n")
    print(common.markdown_table(["Weights", "Perplexity", "File, MB"], rows))
    is_met = ours["Ingot, int4"][0] <= min(value for value, _ in theirs.values())
    print(f"\n- int4 is no worse than the peer's 4 bits: {'met' if is_met else 'NOT MET'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
