"""Trains the demo's network on Fashion-MNIST (Zalando Research, MIT licence) and exports it.

Needs PyTorch and onnx, and about a minute of one core.
"""

import argparse
import io
import math
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

import fashion_mnist

EPOCHS = 4
BATCH = 128


def conv_norm(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*conv_norm(width, width), nn.ReLU(), *conv_norm(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.body(x))


def network() -> nn.Module:
    return nn.Sequential(
        *conv_norm(1, 16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        *conv_norm(16, 32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        Residual(32),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, len(fashion_mnist.CLASSES)),
    )


def train(model: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = EPOCHS * math.ceil(len(images) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=5e-3, total_steps=steps)
    for epoch in range(EPOCHS):
        total = 0.0
        for rows in torch.randperm(len(images)).split(BATCH):
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item() * len(rows)
        print(f"epoch {epoch + 1} of {EPOCHS}: loss {total / len(images):.3f}", flush=True)


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        answers = torch.cat([model(batch).argmax(dim=1) for batch in images.split(BATCH)])
    return (answers == labels).float().mean().item()


def export(model: nn.Module, example: Tensor, path: Path) -> None:
    # The TorchScript exporter records no source paths. Without folding it also keeps BatchNorm,
    # which leaves Ingot something to show.
    buffer = io.BytesIO()
    torch.onnx.export(
        model,
        (example,),
        buffer,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=17,
        do_constant_folding=False,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
    )
    proto = onnx.load_from_string(buffer.getvalue())
    proto.doc_string = "Trained on Fashion-MNIST, by Zalando Research (MIT licence)."
    onnx.save(proto, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("fashion.onnx"))
    parser.add_argument("--data", type=Path, default=fashion_mnist.FOLDER, metavar="DIR")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # The same sums in the same order, however many cores there are.
    model = network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    train(model, *map(torch.from_numpy, fashion_mnist.load("train", args.data)))
    images, labels = map(torch.from_numpy, fashion_mnist.load("t10k", args.data))
    print(f"test accuracy {accuracy(model.eval(), images, labels):.2%}")
    export(model, images[:2], args.out)


if __name__ == "__main__":
    main()
