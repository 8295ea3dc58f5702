"""Builds the seeded PyTorch models that Ingot is measured on, and exports them to ONNX."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bench.harness.common import Arrays, describe, log, positive, run_isolated, threads_each
from bench.models.detector import Detector

ZOO = ["resnet18", "resnet50", "mobilenet_v2", "vit_b16", "bert_base", "minilm"]
RELATIVES = [
    "efficientnet_b0",
    "convnext_tiny",
    "densenet121",
    "roberta_base",
    "resnext50",
    "shufflenet_v2_x1_0",
    "swin_t",
    "lraspp",
    "yolo",
]
EXPORTERS = ["torchscript", "dynamo"]

# For each text model: its transformers model type, and how it departs from that type's defaults.
TEXT_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert_base": ("bert", {}),
    "minilm": ("bert", {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536}),
    "roberta_base": (
        "roberta",
        {"max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5},
    ),
}
IMAGE_SIZES = {"yolo": 640}
IMAGE_SIZE = 224
PATCH = 32
LENGTH = 128


class TextModel(nn.Module):
    """A stock encoder with positional arguments and a tuple result, as the exporters want."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        result = self.encoder(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        )
        return result.last_hidden_state, result.pooler_output


class Segmenter(nn.Module):
    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.stock(image)["out"]


def is_text(name: str) -> bool:
    return name in TEXT_MODELS


def output_names(name: str) -> list[str]:
    return ["last_hidden_state", "pooler_output"] if is_text(name) else ["logits"]


def onnx_path(folder: Path, name: str, exporter: str = "torchscript") -> Path:
    return folder / (f"{name}.onnx" if exporter == "torchscript" else f"{name}.dynamo.onnx")


def sample_inputs(name: str, batch: int = 1, length: int = LENGTH, seed: int = 0) -> Arrays:
    """Seeded inputs, in the order of the module's arguments. Image models ignore `length`."""
    random = np.random.default_rng(seed)
    if not is_text(name):
        # Pure noise looks alike after pooling; coarse patches make each image's answer its own.
        side = IMAGE_SIZES.get(name, IMAGE_SIZE) // PATCH
        patches = random.standard_normal((batch, 3, side, side), dtype=np.float32)
        patches = patches.repeat(PATCH, axis=2).repeat(PATCH, axis=3)
        noise = random.standard_normal(patches.shape, dtype=np.float32)
        return {"input": 0.7 * (patches + noise)}

    lengths = random.integers((length + 1) // 2, max(2, length), (batch, 1))
    if batch > 1:
        lengths[-1] = length  # One full row, as a tokeniser gives; all the others are padded.
    positions = np.arange(length)
    mask = positions < lengths
    words = random.integers(1000, 30000, (batch, length))
    if TEXT_MODELS[name][0] == "roberta":  # It pads with 1 and has no token types.
        inputs = {"input_ids": np.where(mask, words, 1), "attention_mask": mask}
    else:
        inputs = {
            "input_ids": np.where(mask, words, 0),
            "attention_mask": mask,
            "token_type_ids": mask & (positions >= lengths // 2),
        }
    return {key: value.astype(np.int64) for key, value in inputs.items()}


def to_tensors(
    inputs: Arrays, device: str = "cpu", dtype: torch.dtype = torch.float32
) -> tuple[torch.Tensor, ...]:
    """A module's arguments; `dtype` applies to the floating-point ones."""
    tensors = (torch.from_numpy(array).to(device) for array in inputs.values())
    return tuple(t.to(dtype) if t.is_floating_point() else t for t in tensors)


def to_arrays(name: str, result: torch.Tensor | Sequence[torch.Tensor]) -> Arrays:
    """A module's result under the ONNX model's output names."""
    tensors = [result] if isinstance(result, torch.Tensor) else result
    arrays = (tensor.detach().float().cpu().numpy() for tensor in tensors)
    return dict(zip(output_names(name), arrays, strict=True))


def _stock_model(name: str) -> nn.Module:
    # These libraries take seconds to import, and a worker needs only one of them.
    if is_text(name):
        from transformers import AutoConfig, AutoModel

        model_type, settings = TEXT_MODELS[name]
        return TextModel(AutoModel.from_config(AutoConfig.for_model(model_type, **settings)))
    if name == "vit_b16":
        import timm

        return timm.create_model("vit_base_patch16_224", pretrained=False)
    if name == "yolo":
        return Detector()
    import torchvision

    if name == "lraspp":  # It has dilated convolutions and an upsampling head.
        return Segmenter(
            torchvision.models.get_model("lraspp_mobilenet_v3_large", weights_backbone=None)
        )
    return torchvision.models.get_model("resnext50_32x4d" if name == "resnext50" else name)


def randomise(model: nn.Module) -> None:
    """Replaces the zeros, ones and tiny scales of a fresh network, which would hide faults."""
    for name, parameter in model.named_parameters():
        kind = name.rpartition(".")[2]
        if kind in ("bias", "cls_token"):
            parameter.normal_(0.0, 0.1)
        elif kind == "layer_scale":
            parameter.uniform_(0.25, 0.75)
        elif parameter.ndim == 1:  # The scale of a norm.
            parameter.uniform_(0.75, 1.25)


@torch.no_grad()
def calibrate_norms(model: nn.Module, sample: Sequence[torch.Tensor]) -> None:
    """Sets BatchNorm's statistics to those of a sample, so activations keep their size."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The order of the sums must not depend on the caller's threads.
    model(*sample)
    torch.set_num_threads(threads)
    model.eval()


def build_model(name: str) -> nn.Module:
    """The model in FP32, for inference. Any process with the same libraries gets the same one."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        model = _stock_model(name).eval()
        randomise(model)
        calibrate_norms(model, to_tensors(sample_inputs(name, batch=8, seed=1)))
    return model


def _assert_telling_outputs(model: nn.Module, name: str) -> None:
    """Outputs must be of order 1 and follow the input, or comparing them proves little."""
    with torch.no_grad():
        outputs = to_arrays(name, model(*to_tensors(sample_inputs(name, batch=2))))
    for output, values in outputs.items():
        size = np.sqrt(np.mean(values**2))
        change = np.sqrt(np.mean((values[0] - values[1]) ** 2))
        assert 0.1 < size < 10, f"{name}: {output} has an RMS of {size:.2g}"
        assert change > 0.05 * size, f"{name}: {output} barely depends on the input"


def dynamic_axes(rank: int) -> dict[int, str]:
    """The named dimensions of an input: tokens have rank 2, images rank 4."""
    return {0: "batch", 1: "sequence"} if rank == 2 else {0: "batch"}


def export_module(
    model: nn.Module, inputs: Arrays, outputs: Sequence[str], path: Path, exporter: str
) -> None:
    """Exports with a dynamic batch and, for text, length."""
    axes = {key: dynamic_axes(array.ndim) for key, array in inputs.items()}
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"dynamo": True, "external_data": True, "dynamic_shapes": tuple(axes.values())}
    else:
        for key in outputs:
            axes[key] = {0: "batch", 1: "sequence"} if key == "last_hidden_state" else {0: "batch"}
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    write_onnx(model, inputs, path, {"output_names": list(outputs), **options})


def write_onnx(model: nn.Module, inputs: Arrays, path: Path, options: dict[str, Any]) -> None:
    """Calls torch.onnx.export with these options. `path` appears only when it is complete."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as scratch:
        draft = Path(scratch) / path.name
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Tracing and deprecation notices, by the page.
            torch.onnx.export(
                model,
                to_tensors(inputs),
                str(draft),
                input_names=list(inputs),
                verbose=False,
                **options,
            )
        for weights in set(draft.parent.iterdir()) - {draft}:
            weights.replace(path.parent / weights.name)
        draft.replace(path)


def _save_sample_inputs(folder: Path, name: str) -> None:
    for key, array in sample_inputs(name).items():
        path = folder / f"{name}.{key}.npy"
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=folder, prefix=".export-") as scratch:
                draft = Path(scratch) / path.name
                np.save(draft, array)
                draft.replace(path)


def export(
    folder: Path, name: str, exporter: str = "torchscript", model: nn.Module | None = None
) -> Path:
    """The model's ONNX file, made if missing. `model` saves calling build_model(name) again."""
    folder.mkdir(parents=True, exist_ok=True)
    _save_sample_inputs(folder, name)
    path = onnx_path(folder, name, exporter)
    if not path.exists():
        model = build_model(name) if model is None else model
        _assert_telling_outputs(model, name)
        # An example batch of 1 would be taken for a constant.
        export_module(model, sample_inputs(name, batch=2), output_names(name), path, exporter)
    return path


def _export_task(folder: Path, name: str, exporter: str, threads: int) -> Path:
    torch.set_num_threads(threads)
    return export(folder, name, exporter)


def add_models_option(parser: argparse.ArgumentParser) -> None:
    choices = ZOO + RELATIVES
    parser.add_argument(
        "--models",
        nargs="+",
        choices=choices,
        default=ZOO,
        metavar="NAME",
        help=f"any of {', '.join(choices)} (default: the first {len(ZOO)})",
    )


def add_exporter_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--exporter", choices=[*EXPORTERS, "both"], default="both")


def chosen_exporters(args: argparse.Namespace) -> list[str]:
    return EXPORTERS if args.exporter == "both" else [args.exporter]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_models_option(parser)
    add_exporter_option(parser)
    parser.add_argument("--jobs", type=positive, default=1, help="parallel processes")
    args = parser.parse_args()

    missing = []
    for exporter in chosen_exporters(args):
        for name in args.models:
            if onnx_path(args.out, name, exporter).exists():
                print(f"kept {export(args.out, name, exporter)}", flush=True)
            else:
                missing.append((name, exporter))

    threads = threads_each(min(args.jobs, len(missing)))
    futures = run_isolated(_export_task, [(args.out, *m, threads) for m in missing], args.jobs)
    status = 0
    for (name, exporter), future in zip(missing, futures, strict=True):
        try:
            print(f"wrote {future.result()}", flush=True)
        except Exception as error:
            log(f"{name} ({exporter}) failed: {describe(error)}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
