"""Other projects' own code and models, on `ingot.InferenceSession` and on ONNX Runtime."""

import importlib.util
from pathlib import Path

import ingot
import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

from support.targets import assert_close


def on_both(monkeypatch, module, work):
    """The results of `work` as `module` stands, and with its sessions made by Ingot."""
    sessions = []

    def session(*arguments, **options):
        sessions.append(ingot.InferenceSession(*arguments, **options, opt_level=0))
        return sessions[-1]

    expected = work()
    monkeypatch.setattr(module, "InferenceSession", session)
    actual = work()
    assert sessions
    return actual, expected


def test_magika_names_the_same_types(monkeypatch):
    magika = pytest.importorskip("magika")
    root = Path(__file__).parents[2]
    files = [root / name for name in ("README.md", "Makefile", "cli/main.cpp", "bench/gpu/nms.py")]

    def identify():
        return [(r.output.label, r.score) for r in magika.Magika().identify_paths(files)]

    actual, expected = on_both(monkeypatch, onnxruntime, identify)
    assert actual == [(label, pytest.approx(score, abs=1e-4)) for label, score in expected]
    assert actual[3][0] == "python"


def test_rapidocr_reads_the_same_text(monkeypatch):
    rapidocr = pytest.importorskip("rapidocr")
    from rapidocr.inference_engine.onnxruntime import main

    page = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(page).text((20, 20), "Ingot reads\nthis page", "black", font_size=44)
    actual, expected = on_both(monkeypatch, main, lambda: rapidocr.RapidOCR()(np.asarray(page)))
    assert actual.txts == expected.txts == ("Ingot reads", "this page")
    np.testing.assert_array_equal(actual.boxes, expected.boxes)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-4)


def humming():
    """A second of a gliding, vowel-like sound."""
    time = np.arange(16384) / 16000
    phase = 2 * np.pi * (120 * time + 25 * time**2)
    voice = sum(np.sin(k * phase) / (1 + abs(k - 5)) for k in range(1, 25))
    return np.float32(0.2 * voice * np.sin(3 * np.pi * time) ** 2)


def test_silero_vad_hears_the_same(monkeypatch):
    torch = pytest.importorskip("torch")
    silero_vad = pytest.importorskip("silero_vad")

    def listen():
        model = silero_vad.load_silero_vad(onnx=True)
        return model.audio_forward(torch.from_numpy(humming()), 16000).numpy()

    assert_close(*on_both(monkeypatch, onnxruntime, listen), 1e-4)


@pytest.mark.parametrize(("rate", "window"), [(16000, 576), (8000, 288)])
def test_the_model_of_silero_vad_with_its_state(exact_target, rate, window):
    """Its own code needs PyTorch, but the model does not."""
    package = importlib.util.find_spec("silero_vad") or pytest.skip("there is no silero_vad")
    path = Path(package.origin).with_name("data") / "silero_vad.onnx"
    engine, peer = exact_target.build(path), onnxruntime.InferenceSession(path)
    state = np.zeros((2, 2, 128), np.float32)
    for sound in humming()[: 20 * window].reshape(-1, 2, window):
        feed = {"input": sound, "state": state, "sr": np.array(rate)}
        outputs = list(engine.run(feed).values())
        for actual, expected in zip(outputs, peer.run(None, feed), strict=True):
            assert_close(actual, expected, 1e-4, least_scale=1)
        state = outputs[1]


def test_a_pytorch_module_is_built_for_a_range_of_batches(exact_target):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.Dropout(), torch.nn.GELU())
    shapes = {"input": [(1, 8), (2, 8), (9, 8)]}
    engine = exact_target.build(module, example_inputs=torch.randn(2, 8), shapes=shapes)
    assert module.training
    assert engine.inputs[0].shape == ("input_axis0", 8)
    x = torch.randn(5, 8)
    (actual,) = engine.run({"input": x}).values()
    assert_close(np.from_dlpack(actual), module.eval()(x).detach().numpy(), 1e-4)


def test_an_exported_program_keeps_its_dynamic_axes(exact_target):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.GELU())
    dynamic = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(module, (torch.randn(2, 8),), dynamic_shapes=dynamic)
    x = torch.randn(5, 8)
    torch.testing.assert_close(exact_target.build(program)(x), module(x))
    with pytest.raises(ingot.Error, match="takes no example_inputs"):
        exact_target.build(program, example_inputs=x)


def test_dynamic_axes_that_a_module_ties_together(exact_target):
    torch = pytest.importorskip("torch")
    shapes = dict.fromkeys(("input1", "input2"), ((1, 8), (2, 8), (9, 8)))
    module, (a, b) = torch.nn.Bilinear(8, 8, 3), torch.randn(2, 5, 8)
    engine = exact_target.build(module, example_inputs=(a[:2], b[:2]), shapes=shapes)
    torch.testing.assert_close(engine(a, b), module(a, b))
