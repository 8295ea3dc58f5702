"""Exports a seeded detector with Ultralytics, and compares the engine with its PyTorch model."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO

SIZE = 160
precision = sys.argv[1]
torch.manual_seed(0)
pictures = torch.nn.functional.interpolate(torch.rand(8, 3, 10, 10), SIZE, mode="bilinear")
Path("images/val").mkdir(parents=True)
Path("labels/val").mkdir(parents=True)
for number, picture in enumerate(pictures):
    pixels = (255 * picture).permute(1, 2, 0).numpy().astype(np.uint8)
    Image.fromarray(pixels).save(f"images/val/{number}.png")
    Path(f"labels/val/{number}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
Path("data.yaml").write_text(f"path: {Path.cwd()}\ntrain: images/val\nval: images/val\nnc: 80\n")

model = YOLO("yolov8n.yaml")
with torch.no_grad():
    # A fresh network forgets its input. These statistics keep it, without making it chaotic.
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.fill_(0.25)
    model.model.train()(pictures)
    expected = model.model.eval()(pictures[:1])[0].numpy()

options = {"fp32": {}, "fp16": {"quantize": 16}, "int8": {"quantize": 8, "data": "data.yaml"}}
path = model.export(format="engine", imgsz=SIZE, simplify=False, **options[precision])
exported = YOLO(path, task="detect")
results = exported.predict(pictures[:1], imgsz=SIZE, conf=float(np.median(expected[:, 4:].max(1))))
assert len(results[0].boxes) > 0
backend = exported.predictor.model
image = pictures[:1].to(backend.device)
actual = backend(image.half() if backend.fp16 else image)
actual = (actual[0] if isinstance(actual, list | tuple) else actual).float().cpu().numpy()
for part in (slice(0, 4), slice(4, None)):
    error = np.linalg.norm(actual[:, part] - expected[:, part]) / np.linalg.norm(expected[:, part])
    print(f"{precision}: error {error:.1e}")
    assert error < {"fp32": 2e-3, "fp16": 1e-2, "int8": 5e-2}[precision]
