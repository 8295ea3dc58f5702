"""Photos and sentences. Those for calibration and those for tests come from different sources."""

import pydoc_data.topics
import re
from pathlib import Path

import numpy as np
import skimage.data
import tokenizers
from PIL import Image

from bench.harness.common import Arrays

PHOTOS = {
    "calibration": ["astronaut", "coffee", "camera", "immunohistochemistry", "grass"],
    "test": ["chelsea", "rocket", "coins", "brick"],
}
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def pictures(purpose: str, count: int) -> np.ndarray:
    """Seeded crops of the photos that scikit-image ships: bytes, with the channels last."""
    random = np.random.default_rng(0)
    photos = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOS[purpose]]
    samples = []
    for number in range(count):
        photo = photos[number % len(photos)].convert("RGB")
        side = int(min(photo.size) * random.uniform(0.4, 1))
        left, top = (int(random.integers(size - side + 1)) for size in photo.size)
        crop = photo.resize((224, 224), box=(left, top, left + side, top + side))
        samples.append(np.asarray(crop))
    return np.stack(samples)


def crops(purpose: str, count: int) -> list[Arrays]:
    """The same, prepared as for ImageNet."""
    pixels = (pictures(purpose, count).astype(np.float32) / 255 - MEAN) / DEVIATION
    return [{"input": crop.transpose(2, 0, 1)[None].copy()} for crop in pixels]


def sentences(purpose: str, count: int, tokenizer: tokenizers.Tokenizer) -> list[Arrays]:
    """From Python's language reference for calibration, and from the Apache licence for tests."""
    if purpose == "calibration":
        text = " ".join(pydoc_data.topics.topics.values())
    else:
        text = (Path(__file__).parents[2] / "LICENSE").read_text()
    parts = [part for part in re.split(r"[.;] ", " ".join(text.split())) if 30 < len(part) < 500]
    tokenizer.no_padding()
    rows = tokenizer.encode_batch(parts[:: max(len(parts) // count, 1)][:count])
    return [
        {
            "input_ids": np.array([row.ids], np.int64),
            "attention_mask": np.array([row.attention_mask], np.int64),
            "token_type_ids": np.array([row.type_ids], np.int64),
        }
        for row in rows
    ]
