"""A residual and a depthwise network, trained on Fashion-MNIST with the demo's script."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

DEMO = Path(__file__).parents[2] / "examples" / "demo"
sys.path.append(str(DEMO))

import fashion_mnist  # noqa: E402
import train  # noqa: E402


def _separable(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
    mixing = nn.Conv2d(inputs, outputs, 1, bias=False)
    norms = nn.BatchNorm2d(inputs), nn.BatchNorm2d(outputs)
    return [depthwise, norms[0], nn.ReLU6(), mixing, norms[1], nn.ReLU6()]


def data(split: str) -> tuple[np.ndarray, np.ndarray]:
    return fashion_mnist.load(split)


def trained(name: str, folder: Path) -> Path:
    if name == "residual":
        return DEMO / "fashion.onnx"
    path = folder / "fashion_depthwise.onnx"
    if not path.exists():
        torch.manual_seed(0)
        layers = [*_separable(16, 32, 2), *_separable(32, 64, 2), *_separable(64, 128, 2)]
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, len(fashion_mnist.CLASSES))]
        model = nn.Sequential(*train.conv_norm(1, 16), nn.ReLU6(), *layers, *head)
        images, labels = map(torch.from_numpy, data("train"))
        train.train(model.to(memory_format=torch.channels_last), images, labels)  # type: ignore[call-overload]
        train.export(model.eval(), images[:2], path)
    return path
