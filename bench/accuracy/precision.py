"""Error and speed of INT8 and mixed precision on the CPU, beside ONNX Runtime's quantiser."""

import argparse
import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import numpy as np
import onnx
import tokenizers
from onnxruntime import quantization

from bench.accuracy import pretrained
from bench.harness import checks, common, contest
from bench.harness.common import Arrays
from bench.models import fashion_networks, real_data, zoo

Run = Callable[[Arrays], Arrays]
PEER = "ONNX Runtime"
SAMPLES = 64
FACTOR = 1.3
SPEED_TARGET = 1.1


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Arrays]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


def quantised_by_peer(
    path: Path, samples: list[Arrays], folder: Path, is_transformer: bool
) -> Path:
    """Static and per channel. Without VNNI its kernels saturate unless weights have 7 bits."""
    prepared, quantised = folder / "prepared.onnx", folder / "int8.onnx"
    model = onnx.load(path)
    if model.opset_import[0].version < 13:  # Earlier opsets have no scales by channel.
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, prepared)
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        quantised,
        Reader(samples),
        per_channel=True,
        reduce_range="vnni" not in Path("/proc/cpuinfo").read_text(),
        activation_type=quantization.QuantType.QUInt8,
        # Quantising masks and norms too would ruin its results.
        op_types_to_quantize=["MatMul", "Conv"] if is_transformer else None,
        extra_options={"MatMulConstBOnly": True} if is_transformer else None,
    )
    return quantised


def peer_int8(path: Path, samples: list[Arrays], is_transformer: bool = False) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        quantised = quantised_by_peer(path, samples, Path(folder), is_transformer)
        return checks.onnx_runtime(quantised, common.cores())


def first_outputs(run: Run, samples: list[Arrays]) -> list[np.ndarray]:
    """Copies, as OpenVINO writes each result to the same array."""
    return [next(iter(run(sample).values())).copy() for sample in samples]


def error_of(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    return checks.relative_error(*(np.concatenate(side, axis=None) for side in (actual, expected)))


def race(name: str, runs: dict[str, Run], inputs: Arrays) -> contest.Result:
    result = contest.Result(name, 1)
    blocks = {
        who: functools.partial(contest.time_block, functools.partial(run, inputs))
        for who, run in runs.items()
    }
    contest.alternate(result, blocks, rounds=6)
    print(result)
    return result


def holds(what: str, is_met: bool) -> bool:
    print(f"- {what}: {'met' if is_met else 'NOT MET'}", flush=True)
    return is_met


def embeddings(folder: Path) -> list[bool]:
    fetch = functools.partial(pretrained.fetch, folder / "pretrained", pretrained.MINILM)
    path = fetch("onnx/model.onnx")
    tokenizer = tokenizers.Tokenizer.from_file(str(fetch("tokenizer.json")))
    samples, tests = (
        real_data.sentences(purpose, SAMPLES, tokenizer) for purpose in ("calibration", "test")
    )
    build = functools.partial(ingot.build, path, "cpu", calibration_data=samples)
    runs = {"mixed": build("mixed").run, "int8": build("int8").run}
    expected = first_outputs(checks.onnx_runtime(path, common.cores()), tests)

    def unit_means(outputs: list[np.ndarray]) -> Any:
        means = np.concatenate([states.mean(axis=1) for states in outputs])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    errors, cosines = {}, {}
    for who, run in {**runs, PEER: peer_int8(path, samples, is_transformer=True)}.items():
        outputs = first_outputs(run, tests)
        errors[who] = error_of(outputs, expected)
        cosines[who] = (unit_means(outputs) * unit_means(expected)).sum(axis=1).mean()
        print(f"{pretrained.MINILM}, {who}: error {errors[who]:.4f}, cosine {cosines[who]:.4f}")
    return [
        holds("mixed cosine of 0.99", cosines["mixed"] >= 0.99),
        holds("INT8 error within the peer's", errors["int8"] <= errors[PEER]),
    ]


def fashion(folder: Path) -> list[bool]:
    samples = [{"image": image[None]} for image in fashion_networks.data("train")[0][:256]]
    images, labels = fashion_networks.data("t10k")
    tests = [{"image": batch} for batch in np.split(images, 100)]
    verdicts = []
    for name in ("residual", "depthwise"):
        path = fashion_networks.trained(name, folder)
        runs = {"fp32": ingot.build(path, "cpu").run, PEER: peer_int8(path, samples)}
        for precision in ("int8", "mixed"):
            runs[precision] = ingot.build(path, "cpu", precision, calibration_data=samples).run
        logits = {who: first_outputs(run, tests) for who, run in runs.items()}
        errors = {who: error_of(found, logits["fp32"]) for who, found in logits.items()}
        points = {
            who: 100 * (np.concatenate(found).argmax(1) == labels).mean()
            for who, found in logits.items()
        }
        print(name, ", ".join(f"{who} {points[who]:.2f}% ({errors[who]:.4f})" for who in runs))
        is_close = points["int8"] >= points["fp32"] - 0.5 or points["mixed"] >= points["fp32"] - 0.2
        verdicts.append(holds("INT8 within 0.5 points, or mixed within 0.2", is_close))
        verdicts.append(holds("INT8 error within the peer's", errors["int8"] <= errors[PEER]))
    return verdicts


def speed(folder: Path) -> list[bool]:
    verdicts = []
    for name in ("resnet18", "resnet50", "mobilenet_v2", "minilm"):
        path = zoo.export(folder, name)
        samples = [zoo.sample_inputs(name, 1, seed=seed) for seed in range(8)]
        shapes = {key: array.shape for key, array in samples[0].items()}
        engine = ingot.build(path, "cpu", "int8", shapes, calibration_data=samples)
        peer = peer_int8(path, samples, zoo.is_text(name))
        result = race(name, {"Ingot": engine.run, PEER: peer}, samples[0])
        verdicts.append(contest.meets("INT8", result.ratio("Ingot", [PEER]), SPEED_TARGET))
    return verdicts


def repeatable(folder: Path) -> list[bool]:
    path = pretrained.resnet_case(folder / "pretrained").path
    samples = real_data.crops("calibration", 8)
    options: dict[str, Any] = {"shapes": {"input": (1, 3, 224, 224)}, "latency_factor": FACTOR}
    files = set()
    for _ in range(20):
        subprocess.run(["ingot", "cache", "clear", "engines"], check=True, capture_output=True)
        files.add(ingot.build(path, "cpu", "mixed", calibration_data=samples, **options).to_bytes())
    return [holds(f"20 searches give {len(files)} file", len(files) == 1)]


def main() -> int:
    parts = {part.__name__: part for part in (embeddings, fashion, speed, repeatable)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    common.add_zoo_option(parser)
    args = parser.parse_args()
    args.zoo.mkdir(parents=True, exist_ok=True)
    with common.private_cache():
        verdicts = [verdict for part in args.parts for verdict in parts[part](args.zoo)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
