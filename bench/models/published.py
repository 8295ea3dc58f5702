"""Fetches and exports models that others made, each with inputs to run it on.

With `seeded`, those from Hugging Face get seeded weights in the same architecture, offline.
"""

import importlib.util
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bench.harness.common import Arrays
from bench.models import zoo


@dataclass(frozen=True)
class Source:
    folder: Path
    seeded: bool

    def path(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{name}{'.seeded' if self.seeded else ''}.onnx"

    def transformer(self, class_name: str, repository: str, **settings: Any) -> nn.Module:
        import transformers

        model_class = getattr(transformers, class_name)
        if not self.seeded:
            return model_class.from_pretrained(repository, attn_implementation="eager").eval()
        torch.manual_seed(0)
        model = model_class(model_class.config_class(attn_implementation="eager", **settings))
        with torch.no_grad():
            zoo.randomise(model)
        return model.eval()


Case = tuple[Path, Arrays]


class Wrapper(nn.Module):
    """Gives a model the positional tensors in and out that the exporter wants."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._call = model, call

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self._call(self.model, *tensors)


def _export(
    path: Path,
    make: Callable[[], nn.Module],
    inputs: Arrays,
    outputs: Sequence[str],
    axes: Mapping[str, Mapping[int, str]],
) -> Case:
    if not path.exists():
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            draft = path.with_suffix(".draft")
            torch.onnx.export(
                make().eval(),
                zoo.to_tensors(inputs),
                str(draft),
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes=axes,
                dynamo=False,
                opset_version=17,
            )
            draft.replace(path)
    return path, inputs


def _picture(height: int, width: int) -> np.ndarray:
    """Smooth, seeded, and from 0 to 1."""
    coarse = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    return nn.functional.interpolate(coarse, (height, width), mode="bilinear").numpy()


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(len(shape)).standard_normal(shape, dtype=np.float32)


def detr(source: Source) -> Case:
    def make() -> nn.Module:
        model = source.transformer("DetrForObjectDetection", "facebook/detr-resnet-50")
        return Wrapper(model, lambda m, x: m(pixel_values=x, return_dict=False)[:2])

    inputs = {"pixel_values": 4 * _picture(480, 640) - 2}
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    return _export(source.path("detr"), make, inputs, ["logits", "boxes"], axes)


def _whisper(source: Source) -> nn.Module:
    return source.transformer("WhisperForConditionalGeneration", "openai/whisper-tiny")


def whisper_encoder(source: Source) -> Case:
    def make() -> nn.Module:
        return Wrapper(_whisper(source).model.encoder, lambda m, x: m(x).last_hidden_state)

    inputs = {"features": 0.5 * _normal(1, 80, 3000)}
    return _export(
        source.path("whisper_encoder"), make, inputs, ["hidden"], {"features": {0: "batch"}}
    )


def whisper_decoder(source: Source) -> Case:
    def call(model: Any, ids: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        mask = torch.ones_like(ids)
        states = model.model.decoder(ids, mask, encoder_hidden_states=hidden, use_cache=False)
        return model.proj_out(states.last_hidden_state)

    inputs = {
        "ids": np.array([[50258, 50259, 50359, 50363, 634, 307, 257]]),
        "hidden": _normal(1, 1500, 384),
    }
    axes = {"ids": {0: "batch", 1: "length"}, "hidden": {0: "batch"}}
    return _export(
        source.path("whisper_decoder"),
        lambda: Wrapper(call=call, model=_whisper(source)),
        inputs,
        ["logits"],
        axes,
    )


GPT2_LAYERS = 6
GPT2_CACHE = [f"{kind}{layer}" for layer in range(GPT2_LAYERS) for kind in ("key", "value")]


def gpt2_model(source: Source) -> nn.Module:
    return source.transformer("GPT2LMHeadModel", "distilbert/distilgpt2", n_layer=GPT2_LAYERS)


def distilgpt2(source: Source) -> Case:
    def call(model: Any, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        import transformers

        cache = transformers.DynamicCache()
        for layer in range(GPT2_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    example = {"ids": np.array([[464, 3797, 3332]])} | {
        name: _normal(1, 12, 40, 64) for name in GPT2_CACHE
    }
    axes = {"ids": {0: "batch", 1: "length"}} | {
        name: {0: "batch", 2: "past"} for name in GPT2_CACHE
    }
    outputs = ["logits", *(f"new_{name}" for name in GPT2_CACHE)]
    path, _ = _export(
        source.path("distilgpt2"), lambda: Wrapper(gpt2_model(source), call), example, outputs, axes
    )
    return path, example | {"ids": example["ids"][:, :1]}


def _yolo(source: Source, name: str) -> Case:
    """Ultralytics' own export, of a network from its YAML file with seeded weights."""
    path = source.folder / f"{name}.onnx"
    inputs = {"images": _picture(640, 640)}
    if not path.exists():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(
                YOLO_OFFLINE="true",
                YOLO_AUTOINSTALL="false",
                YOLO_VERBOSE="false",
                YOLO_CONFIG_DIR=scratch,
            )
            import ultralytics

            torch.manual_seed(0)
            model = ultralytics.YOLO(f"{name}.yaml")
            zoo.calibrate_norms(model.model, (torch.from_numpy(inputs["images"]),))
            model.model.pt_path = str(Path(scratch) / f"{name}.pt")
            source.folder.mkdir(parents=True, exist_ok=True)
            shutil.move(model.export(format="onnx", simplify=False, dynamic=True), path)
    return path, inputs


def _in_wheel(source: Source, name: str, package: str, pattern: str) -> Path:
    """A copy, so that the folder can be taken to a machine that lacks the package."""
    path = source.folder / f"{name}.onnx"
    if not path.exists():
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise ImportError(f"{package} is not installed")
        source.folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(min(Path(spec.origin).parent.rglob(pattern)), path)
    return path


def silero_vad(source: Source) -> Case:
    path = _in_wheel(source, "silero_vad", "silero_vad", "silero_vad.onnx")
    return path, {
        "input": 0.1 * _normal(1, 576),
        "state": 0.1 * _normal(2, 1, 128),
        "sr": np.array(16000),
    }


def magika(source: Source) -> Case:
    content = np.resize(np.frombuffer(Path(__file__).read_bytes(), np.uint8), (1, 2048))
    return _in_wheel(source, "magika", "magika", "model.onnx"), {"bytes": content.astype(np.int32)}


def _rapidocr(source: Source, part: str, height: int, width: int) -> Case:
    path = _in_wheel(source, f"rapidocr_{part}", "rapidocr", f"*_{part}*.onnx")
    from PIL import Image, ImageDraw

    page = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(page).text((8, height // 2), "Ingot 2026", "black", anchor="lm", font_size=36)
    return path, {"x": np.asarray(page, np.float32).transpose(2, 0, 1)[None].copy() / 127.5 - 1}


def piper(source: Source) -> Case:
    """The noise scales are 0, so the voice is the same in every run."""
    path = source.folder / "piper.onnx"
    if not path.exists():
        if source.seeded:
            raise ImportError("the voice has no seeded form")
        import huggingface_hub

        file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        shutil.copyfile(huggingface_hub.hf_hub_download("rhasspy/piper-voices", file), path)
    sounds = [1, 20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 24, 17, 2]
    phonemes = [code for sound in sounds for code in (sound, 0)][:-1]  # With pauses between.
    return path, {
        "input": np.array([phonemes]),
        "input_lengths": np.array([len(phonemes)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


SMALL: dict[str, Callable[[Source], Case]] = {
    "silero_vad": silero_vad,
    "magika": magika,
    "rapidocr_det": lambda source: _rapidocr(source, "det", 480, 640),
    "rapidocr_cls": lambda source: _rapidocr(source, "cls", 48, 192),
    "rapidocr_rec": lambda source: _rapidocr(source, "rec", 48, 320),
}
MODELS: dict[str, Callable[[Source], Case]] = {
    **SMALL,
    "yolo_detect": lambda source: _yolo(source, "yolo11n"),
    "yolo_segment": lambda source: _yolo(source, "yolo11n-seg"),
    "detr": detr,
    "whisper_encoder": whisper_encoder,
    "whisper_decoder": whisper_decoder,
    "distilgpt2": distilgpt2,
    "piper": piper,
}
