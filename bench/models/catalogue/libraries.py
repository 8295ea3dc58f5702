"""Short ways to write an entry for a network from timm, torchvision, transformers or diffusers.

The libraries take seconds to import, so each is imported only when one of its networks is made.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from bench.models.catalogue.architecture import Architecture, Input

IMAGE = Input(("batch", 3, "side", "side"))
TOKENS = Input(("batch", "length"), "index", 1000)
MASK = Input(("batch", "length"), "mask")
TARGET_TOKENS = Input(("batch", "target"), "index", 1000)
TIMESTEP = Input(("batch",), "index", 1000)

ONE_LAYER = {"num_hidden_layers": 1}
ONE_LAYER_EACH = {"encoder_layers": 1, "decoder_layers": 1}


def image_network(
    name: str, make: Callable[..., nn.Module], batch: int, side: int = 224, **options: Any
) -> Architecture:
    return Architecture(name, make, {"image": IMAGE}, {"batch": batch, "side": side}, **options)


def _make_timm(name: str, **settings: Any) -> nn.Module:
    import timm

    return timm.create_model(name, **settings)


def from_timm(name: str, batch: int, side: int = 224, **options: Any) -> Architecture:
    return image_network(name, functools.partial(_make_timm, name), batch, side, **options)


def make_torchvision(name: str, **settings: Any) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **settings)


def from_torchvision(name: str, batch: int, side: int = 224, **options: Any) -> Architecture:
    return image_network(name, functools.partial(make_torchvision, name), batch, side, **options)


def video_network(name: str, batch: int, frames: int, side: int, **options: Any) -> Architecture:
    make = functools.partial(make_torchvision, name)
    inputs = {"video": Input(("batch", 3, frames, side, side))}
    return Architecture(name, make, inputs, {"batch": batch}, **options)


def _make_transformers(kind: str, part: str, **settings: Any) -> nn.Module:
    import transformers

    network = getattr(transformers, kind)
    return network(network.config_class(**settings)).get_submodule(part)


def _call_by_name(
    names: Sequence[str], outputs: Sequence[str], network: nn.Module, *inputs: Tensor
) -> list[Tensor]:
    result = network(**dict(zip(names, inputs, strict=True)))
    return [getattr(result, output) for output in outputs]


def from_transformers(
    name: str,
    kind: str,
    inputs: Mapping[str, Input],
    sizes: Mapping[str, int],
    outputs: Sequence[str] = ("last_hidden_state",),
    **options: Any,
) -> Architecture:
    """`kind` is a model class, perhaps with the path of one part, as in "WhisperModel.encoder"."""
    kind, _, part = kind.partition(".")
    options.setdefault("shallow", ONE_LAYER)
    options.setdefault("call", functools.partial(_call_by_name, list(inputs), outputs))
    make = functools.partial(_make_transformers, kind, part)
    return Architecture(name, make, inputs, sizes, output_count=len(outputs), **options)


def text_encoder(name: str, kind: str, batch: int, length: int, **options: Any) -> Architecture:
    """It takes a padded batch."""
    options.setdefault("dynamic", ("batch", "length"))
    options.setdefault("small", {"length": 64})
    inputs = {"input_ids": TOKENS, "attention_mask": MASK}
    return from_transformers(name, kind, inputs, {"batch": batch, "length": length}, **options)


def decoder(
    name: str, kind: str, length: int, settings: Mapping[str, Any], **options: Any
) -> Architecture:
    """The prefill of one prompt. The vocabulary is cut, since only the embedding depends on it."""
    tokens = {"vocab_size": 4096, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    options.setdefault("dynamic", ("length",))
    options["settings"] = {"num_hidden_layers": 4, "use_cache": False, **tokens, **settings}
    return text_encoder(name, kind, 1, length, **options)


def translator(name: str, kind: str, settings: Mapping[str, Any], **options: Any) -> Architecture:
    """An encoder and a decoder, on eight sentences."""
    inputs = {"input_ids": TOKENS, "attention_mask": MASK, "decoder_input_ids": TARGET_TOKENS}
    options.setdefault("shallow", ONE_LAYER_EACH)
    options["settings"] = {"use_cache": False, **settings}
    options["dynamic"] = ("batch", "length", "target")
    options["small"] = {"length": 32, "target": 16}
    sizes = {"batch": 8, "length": 256, "target": 128}
    return from_transformers(name, kind, inputs, sizes, **options)


def image_transformer(name: str, kind: str, batch: int, side: int, **options: Any) -> Architecture:
    sizes = {"batch": batch, "side": side}
    return from_transformers(name, kind, {"pixel_values": IMAGE}, sizes, **options)


def speech_encoder(name: str, kind: str, **options: Any) -> Architecture:
    """Four clips of ten seconds at 16 kHz."""
    options.setdefault("dynamic", ("batch", "samples"))
    inputs = {"input_values": Input(("batch", "samples"))}
    sizes = {"batch": 4, "samples": 160_000}
    return from_transformers(name, kind, inputs, sizes, small={"samples": 8000}, **options)


def _make_diffusers(kind: str, part: str, **settings: Any) -> nn.Module:
    import diffusers

    return getattr(diffusers, kind)(**settings).get_submodule(part)


def from_diffusers(
    name: str, kind: str, inputs: Mapping[str, Input], sizes: Mapping[str, int], **options: Any
) -> Architecture:
    """`kind` is a model class, perhaps with the path of one part, as in "AutoencoderKL.decoder"."""
    kind, _, part = kind.partition(".")
    if not part:
        options.setdefault("call", functools.partial(_call_by_name, list(inputs), ["sample"]))
    make = functools.partial(_make_diffusers, kind, part)
    return Architecture(name, make, inputs, sizes, **options)
