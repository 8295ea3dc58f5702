"""`ingot trtexec`, with the command lines and the searches of TensorRT's users."""

import json
import re

import ingot
import numpy as np
import pytest

from support.command import run_ingot
from support.networks import classifier, samples

QUICK = ["--warmUp=0", "--duration=0", "--builderOptimizationLevel=0"]
NUMBER = r"[\d.e+-]+"


@pytest.fixture
def model(g, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return g.save(tmp_path / "test.onnx", y=g.Relu(g.input("n", 2, name="in:0")) + 1.0)


def trtexec(*flags, status=0):
    result = run_ingot("trtexec", *QUICK, *flags, status=status)
    verdict = "FAILED" if status else "PASSED"
    assert result.stdout.splitlines()[-1].startswith(f"&&&& {verdict} Ingot.trtexec # ")
    return result.stdout + result.stderr


def test_the_summary_has_the_labels_that_scripts_search(model):
    log = trtexec("--onnx=test.onnx", "--verbose", "--explicitBatch", "--explicitBatch")
    parts = ["min", "max", "mean", "median", *(rf"percentile\({p}%\)" for p in (90, 95, 99))]
    statistics = ", ".join(f"{part} = {NUMBER} ms" for part in parts)
    labels = ["Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"]
    lines = ["=== Performance summary ===", f"Throughput: {NUMBER} qps"]
    lines += [f"{label}: {statistics}" for label in labels]
    lines += [f"Total {label}: {NUMBER} s" for label in ("Host Walltime", "GPU Compute Time")]
    assert re.search(
        "\n".join(rf"\[\d\d/\d\d/\d{{4}}-[\d:]{{8}}\] \[I\] {line}" for line in lines), log
    )
    assert log.count("--explicitBatch has no meaning") == 1
    assert "Automatically overriding shape to: 1x2" in log
    assert "The engine runs on" in log


def test_a_star_stands_for_any_part_of_a_name(model):
    flags = ["--onnx=test.onnx", "-v", "--directIO", "--saveEngine=e", "--skipInference"]
    assert "--directIO has no meaning" in trtexec(*flags, "--shapes='i*':5x2")
    assert ingot.load("e").inputs[0].shape == (5, 2)
    trtexec(*flags, "--shapes='in:0':3x2,*:5x2")
    assert ingot.load("e").inputs[0].shape == (3, 2)
    assert "not an input" in trtexec(*flags, "--shapes=out*:5x2", status=1)
    assert "not supported" in trtexec(*flags, "--stripWeights", status=1)


def test_build_then_load_with_inputs_and_exports(model, tmp_path):
    shapes = ["--minShapes='in:0':1x2", "--maxShapes=in:0:4x2"]
    trtexec(
        "--onnx=test.onnx",
        "--fp16",
        "--saveEngine=e",
        "--buildOnly",
        "--timingCacheFile=t",
        *shapes,
    )
    np.float32([-1, 2, 3, -4]).tofile("x.bin")
    exports = [
        f"--export{kind}={kind}.json" for kind in ("Output", "Times", "Profile", "LayerInfo")
    ]
    run = ["--loadEngine=e", "--shapes=in:0:2x2", "--loadInputs='in:0':x.bin"]
    log = trtexec(
        *run,
        "--iterations=7",
        "--streams=2",
        "--dumpOutput",
        "--profilingVerbosity=detailed",
        *exports,
    )
    output, times, profile, layers = (
        json.loads((tmp_path / e.partition("=")[2]).read_text()) for e in exports
    )
    assert re.search(r"y: \(2x2\)\n.* 1 3 4 1\n", log)
    assert output == [{"name": "y", "dimensions": "2x2", "values": [1, 3, 4, 1]}]
    assert len(times) == 14
    assert times[0]["latencyMs"] == pytest.approx(
        sum(times[0][k] for k in ("h2dMs", "computeMs", "d2hMs"))
    )
    assert (profile[0], profile[1]["percentage"]) == ({"count": 7}, pytest.approx(100))
    assert (layers["Bindings"], layers["Layers"][0]["LayerType"]) == (["in:0", "y"], "pointwise")
    assert "needs 32" in trtexec("--loadEngine=e", "--loadInputs=in:0:x.bin", status=1)


def test_int8_takes_a_cache_or_says_that_its_ranges_are_made_up(g, tmp_path):
    source, cache, engine = tmp_path / "m.onnx", tmp_path / "cache", tmp_path / "e"
    source.write_bytes(classifier(g).SerializeToString())
    assert "one random batch" in trtexec(f"--onnx={source}", "--int8")
    calibrated = ingot.build(source, precision="int8", opt_level=0, calibration_data=samples(g, 2))
    cache.write_text(calibrated.calibration_cache())
    pins = ["--layerPrecisions=head:fp16", "--precisionConstraints=prefer"]
    log = trtexec(f"--onnx={source}", "--int8", f"--calib={cache}", f"--saveEngine={engine}", *pins)
    layers = ingot.load(engine).inspect()["quantization"]["layers"]
    assert "random" not in log
    assert [layer["name"] for layer in layers if layer["precision"] == "wide"] == ["head"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--fp17", "Unknown option: --fp17"),
        ("--useDLACore=0", "not supported"),
        ("--inputIOFormats=fp16:chw16", "can be chw"),
        ("--shapes=x:1x2", '"x", which is not an input'),
        ("--iterations=many", "takes a number"),
        ("--saveEngine", "needs a value"),
        ("--saveEngine=test.onnx", "the file being read"),
    ],
)
def test_refusals(model, flag, message):
    assert message in trtexec("--onnx=test.onnx", flag, status=1)
