"""Checks Ingot against ONNX Runtime on published models with real weights and real inputs.

The models come from Hugging Face once; after that the script needs no network.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import ingot
import numpy as np
import skimage.data
import timm
import tokenizers
import transformers
from PIL import Image

from bench.harness import checks, common
from bench.harness.common import Arrays
from bench.models import zoo

RESNET = "timm/resnet18.a1_in1k"
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_PYTORCH = "sentence-transformers/all-MiniLM-L6-v2"

IMAGENET_CATS = range(281, 286)
# The second sentence rephrases the first. Their lengths differ, so the batch is padded.
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "The kitten takes a long afternoon nap on the couch in the living room.",
    "Interest rates rose again.",
    "The compiler fuses each convolution with its activation to save a trip through memory.",
]


class UnavailableError(Exception):
    """A model could not be downloaded."""


@dataclass
class Case:
    path: Path
    inputs: Arrays
    fp16_peer: Callable[[], Arrays]
    answer: Callable[[Arrays], str]  # What the outputs mean; raises if that makes no sense.


def fetch(folder: Path, repository: str, file: str) -> Path:
    path = folder / repository / file
    if not path.exists():
        try:
            huggingface_hub.hf_hub_download(repository, file, local_dir=folder / repository)
        except Exception as error:
            raise UnavailableError(f"{repository}: {common.describe(error)}") from error
    return path


def resnet_case(folder: Path) -> Case:
    weights = fetch(folder, RESNET, "model.safetensors")
    model = timm.create_model(RESNET.removeprefix("timm/"), checkpoint_path=str(weights)).eval()
    path = folder / RESNET / "model.onnx"
    if not path.exists():
        example = zoo.sample_inputs("resnet18", batch=2)
        zoo.export_module(model, example, ["logits"], path, "torchscript")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = {"input": transform(Image.fromarray(skimage.data.chelsea()))[None].numpy()}

    def answer(outputs: Arrays) -> str:
        top = int(outputs["logits"].argmax())
        label: str = timm.data.ImageNetInfo().index_to_description(top)
        if top not in IMAGENET_CATS:
            raise ValueError(f"a photo of a cat was taken for '{label}'")
        return label

    return Case(path, inputs, lambda: checks.pytorch_fp16("resnet18", model, inputs), answer)


def minilm_case(folder: Path) -> Case:
    path = fetch(folder, MINILM, "onnx/model.onnx")
    tokenizer = tokenizers.Tokenizer.from_file(str(fetch(folder, MINILM, "tokenizer.json")))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(SENTENCES)
    inputs = {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }

    def fp16_peer() -> Arrays:
        fetch(folder, MINILM_PYTORCH, "config.json")
        weights = fetch(folder, MINILM_PYTORCH, "model.safetensors")
        model = zoo.TextModel(transformers.AutoModel.from_pretrained(weights.parent)).eval()
        return checks.pytorch_fp16("minilm", model, inputs)

    def answer(outputs: Arrays) -> str:
        vectors = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        nearest = 1 + int((vectors[1:] @ vectors[0]).argmax())
        if nearest != 1:
            raise ValueError(f"'{SENTENCES[0]}' was paired with '{SENTENCES[nearest]}'")
        return "paraphrase found"

    return Case(path, inputs, fp16_peer, answer)


def check(case: Case, device: str, precision: str) -> list[str]:
    """The device, error and answer for the table. Raises if any of them is wrong."""
    expected = checks.onnx_runtime(case.path, common.cores())(case.inputs)
    engine = ingot.build(str(case.path), device=device, precision=precision)
    outputs = engine.run(case.inputs)
    try:
        verdict = checks.Reference(expected, precision, case.fp16_peer).require(outputs)
    except UnavailableError:  # Without PyTorch's own error, the fixed limit stands.
        verdict = checks.Reference(expected, precision).require(outputs)
    answer, expected_answer = case.answer(outputs), case.answer(expected)
    if answer != expected_answer:
        raise ValueError(f"Ingot says '{answer}', ONNX Runtime '{expected_answer}'")
    checks.require_on_device(engine)
    return [engine.device, str(verdict), answer]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    checks.add_engine_options(parser)
    common.add_zoo_option(parser)
    args = parser.parse_args()

    rows = []
    with common.private_cache():
        for name, make_case in [(RESNET, resnet_case), (MINILM, minilm_case)]:
            try:
                case = make_case(args.zoo / "pretrained")
                rows.append([name, "ok", *check(case, args.device, args.precision)])
            except Exception as error:
                common.log(f"{name}: {common.describe(error)}")
                rows.append([name, "skipped" if isinstance(error, UnavailableError) else "FAILED"])

    print(f"Relative L2 error against ONNX Runtime and its limit, {args.precision.upper()}.\n")
    print(common.markdown_table(["Model", "Result", "Device", "Error", "Answer"], rows))
    results = {row[1] for row in rows}
    return 0 if "ok" in results and "FAILED" not in results else 1


if __name__ == "__main__":
    sys.exit(main())
