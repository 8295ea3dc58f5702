"""Reads Fashion-MNIST as Debian's dataset-fashion-mnist package installs it.

The data set is by Zalando Research (Han Xiao, Kashif Rasul, Roland Vollgraf), MIT licence.
"""

import gzip
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")
CLASSES = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]


def _read_idx(path: Path) -> np.ndarray:
    if not path.exists():
        raise SystemExit(
            f"Fashion-MNIST is missing: there is no {path}.\n"
            "On Debian or Ubuntu: sudo apt-get install dataset-fashion-mnist"
        )
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    shape = np.frombuffer(data, ">u4", count=rank, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape.tolist())


def load(split: str, folder: Path = FOLDER) -> tuple[np.ndarray, np.ndarray]:
    """The images (N x 1 x 28 x 28, from 0 to 1) and labels of "train" or "t10k"."""
    images = _read_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = _read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return images[:, None].astype(np.float32) / 255, labels.astype(np.int64)
