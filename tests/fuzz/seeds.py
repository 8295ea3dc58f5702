"""Writes each fuzz target's first inputs into a folder of its name, under the folder given."""

import io
import sys
from pathlib import Path

import numpy as np

from fixtures import make
from support import darknet
from support.graphs import Graph
from support.random_graphs import RandomGraph


def models():
    for write in (make.mixed_network, make.control_flow, make.detections):
        yield write(Graph()).SerializeToString()
    for seed in range(200):
        graph = RandomGraph(seed)
        if len(content := graph.g.model(*graph.outputs).SerializeToString()) < 4000:
            yield content


def arrays():
    for dtype, order in [("<f4", "C"), (">f8", "F"), ("f2", "C"), ("i8", "F")]:
        for save in (np.save, np.savez, np.savez_compressed):
            file, x = io.BytesIO(), np.ones((2, 3), dtype, order)
            save(file, x) if save is np.save else save(file, x=x)
            yield file.getvalue()


def main(root):
    engines = Path(make.__file__).parent.glob("v*/*.engine")
    nets = [darknet.v4_tiny(side=32, classes=2, width=2), darknet.v4_blocks()]
    seeds = {
        "onnx": models(),
        "engine": [path.read_bytes() for path in sorted(engines)],
        "darknet": ["\n".join(net.lines).encode() for net in nets],
        "arrays": arrays(),
        "caches": [
            b"TRT-8601-EntropyCalibration2\nx: 3c010a14\r\n(Unnamed Layer* 1) [a]: 3d0a0b0c\n",
            b"ingot-timings 1\n# comment\ndirect\t\twinograd4\tconv float32 [1, 2]\n",
        ],
        "shapes": [b"x=1x3x224x224", b"a:0=1x2:4x2:8x2", b"x=scalar"],
    }
    for target, inputs in seeds.items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (root / target / f"seed{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
