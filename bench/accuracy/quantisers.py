"""INT8 error and speed on trained models, beside the quantisers of ONNX Runtime and of NNCF.

All three get the same samples, and are tested on other inputs. NNCF's models run in OpenVINO.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ingot
import timm
import torch
import transformers

from bench.accuracy import precision, pretrained
from bench.accuracy.precision import Run
from bench.harness import checks, common
from bench.harness.common import Arrays
from bench.models import real_data, zoo

SAMPLES = 64
NNCF = "NNCF"


@dataclass(frozen=True)
class Model:
    repository: str
    # The class in transformers that loads it, or nothing for timm.
    loader: str = ""
    output: str = "logits"
    is_text: bool = False
    is_transformer: bool = True


MODELS = {
    "resnet18": Model(pretrained.RESNET, is_transformer=False),
    "resnet50": Model("timm/resnet50.a1_in1k", is_transformer=False),
    "vit": Model("google/vit-base-patch16-224", "AutoModelForImageClassification"),
    "detr": Model("facebook/detr-resnet-50", "AutoModelForObjectDetection"),
    "minilm": Model(pretrained.MINILM_PYTORCH, "AutoModel", "last_hidden_state", is_text=True),
    "distilbert": Model(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        is_text=True,
    ),
}


class OneOutput(torch.nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = getattr(transformers, model.loader).from_pretrained(model.repository)
        self.output = model.output

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.network(*inputs)[self.output]
        return result


def inputs_for(model: Model, purpose: str) -> list[Arrays]:
    if not model.is_text:
        return real_data.crops(purpose, SAMPLES)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.repository).backend_tokenizer
    sentences = real_data.sentences(purpose, SAMPLES, tokenizer)
    return [{name: row[name] for name in ("input_ids", "attention_mask")} for row in sentences]


def exported(model: Model, example: Arrays, path: Path) -> Path:
    if not path.exists():
        network = (
            OneOutput(model)
            if model.loader
            else timm.create_model(f"hf_hub:{model.repository}", pretrained=True)
        )
        axes = {name: {1: "length"} for name in example} if model.is_text else {}
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
        zoo.write_onnx(network.eval(), example, path, options)
    return path


def nncf_int8(path: Path, model: Model, samples: list[Arrays], folder: Path) -> Path:
    """With its defaults, and the setting that it recommends for transformers."""
    openvino = checks.import_openvino()
    import nncf

    kind = nncf.ModelType.TRANSFORMER if model.is_transformer else None
    quantised = nncf.quantize(
        openvino.Core().read_model(path),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=kind,
    )
    openvino.save_model(quantised, folder / "int8.xml", compress_to_fp16=False)
    return folder / "int8.xml"


def compare(name: str, folder: Path, threads: int) -> list[bool]:
    model = MODELS[name]
    samples, tests = inputs_for(model, "calibration"), inputs_for(model, "test")
    path = exported(model, samples[0], folder / f"trained_{name}.onnx")
    timed = max(tests, key=lambda inputs: sum(array.size for array in inputs.values()))
    runs: dict[str, Run] = {
        "Ingot": ingot.build(path, "cpu", "int8", threads=threads, calibration_data=samples).run,
        precision.PEER: precision.peer_int8(path, samples, model.is_transformer),
    }
    with tempfile.TemporaryDirectory() as scratch:
        quantised = nncf_int8(path, model, samples, Path(scratch))
        runs[NNCF] = checks.openvino(quantised, {}, threads)
        expected = precision.first_outputs(checks.onnx_runtime(path, threads), tests)
        errors = {
            who: precision.error_of(precision.first_outputs(run, tests), expected)
            for who, run in runs.items()
        }
        runs[NNCF] = checks.openvino(quantised, timed, threads)
        times = precision.race(name, runs, timed).ms
    print(name, "errors:", ", ".join(f"{who} {error:.4f}" for who, error in errors.items()))
    return [
        precision.holds("the least error", errors["Ingot"] == min(errors.values())),
        precision.holds("the least time", times["Ingot"] == min(times.values())),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    common.add_zoo_option(parser)
    args = parser.parse_args()
    args.zoo.mkdir(parents=True, exist_ok=True)
    with common.private_cache():
        verdicts = [compare(name, args.zoo, common.cores()) for name in args.models]
    return 0 if all(all(pair) for pair in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
