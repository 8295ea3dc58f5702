"""Engines in 8 bits from samples: accuracy, the forms that samples take, and bad ones."""

import ingot
import numpy as np
import pytest
from PIL import Image

from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.networks import classifier, encoder, feed_forward, relative_error, samples
from support.targets import CPU, assert_same_bits, onnx_runtime


def build(model, data, precision="int8", device="cpu", **options):
    return ingot.build(model, device, precision, opt_level=0, calibration_data=data, **options)


def error_of(engine, model, feed):
    return relative_error(engine.run(feed)["y"], CPU.build(model).run(feed)["y"])


def precisions(engine):
    return {
        layer["name"]: layer["precision"] for layer in engine.inspect()["quantization"]["layers"]
    }


@pytest.mark.parametrize("method", ["mse", "minmax", "entropy", "percentile"])
def test_int8_is_close_and_stays_in_8_bits(exact_target, g, method):
    model = classifier(g)
    calibration = ingot.Calibration(method=method)
    engine = build(model, samples(g, 32), device=exact_target.device, calibration=calibration)
    assert 1e-4 < error_of(engine, model, g.feed(n=16)) < 0.03
    layers = [s for s in engine.inspect()["steps"] if s["kind"] in ("conv", "depthwise", "linear")]
    assert all("int8" in step["precision"] for step in layers[1:])
    assert all("int8" in step["outputs"][0]["type"] for step in layers[:-2])


def test_fp8_is_close(exact_target, g):
    model = classifier(g)
    engine = build(model, samples(g, 8), "fp8", exact_target.device)
    assert 1e-3 < error_of(engine, model, g.feed(n=16)) < 0.1


def test_another_runtime_agrees_with_the_exported_graph(g, tmp_path):
    import onnx

    engine = build(classifier(g), samples(g, 8))
    engine.export_onnx(tmp_path / "m.onnx")
    feed = g.feed(n=4)
    expected = onnx_runtime(onnx.load(tmp_path / "m.onnx"))(feed)
    assert relative_error(engine.run(feed)["y"], expected["y"]) < 0.005


def test_smoothing_tames_an_outlier_channel(exact_target, g):
    model, data, feed = feed_forward(g, outlier=60), samples(g, 16, length=20), g.feed(length=50)
    errors = [
        error_of(
            build(
                model, data, device=exact_target.device, calibration=ingot.Calibration(smoothing=on)
            ),
            model,
            feed,
        )
        for on in (False, True)
    ]
    assert errors[1] < errors[0] / 3


def test_bias_correction_cancels_the_mean_error(g):
    x = g.input("n", 64, make=lambda shape: 5 + g.random.standard_normal(shape))
    model, data, feed = g.model(y=x @ g.weights(64, 16)), samples(g, 200), g.feed(n=2000)
    truth = CPU.build(model).run(feed)["y"]
    means = [
        np.abs(
            (
                build(model, data, calibration=ingot.Calibration(bias_correction=on)).run(feed)["y"]
                - truth
            ).mean(0)
        ).mean()
        for on in (False, True)
    ]
    assert means[1] < means[0] / 5


@pytest.mark.parametrize("batch", ["n", 3])
def test_all_forms_of_the_same_samples_give_one_engine(g, tmp_path, batch):
    model = classifier(g, batch)
    x = g.random.standard_normal((6, 3, 16, 16)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    np.savez_compressed(tmp_path / "wide.npz", np.asfortranarray(x.astype(">f8")))
    (tmp_path / "folder").mkdir()
    for i, row in enumerate(x):
        np.save(tmp_path / "folder" / f"{i}.npy", row)
    (tmp_path / "folder" / ".DS_Store").write_text("")
    paths = [tmp_path / name for name in ("x.npy", "x.npz", "wide.npz", "folder")]
    forms = [
        x,
        {"x": x},
        list(x),
        ({"x": x[i : i + 3]} for i in (0, 3)),
        x.reshape(2, 3, 3, 16, 16),
    ]
    assert len({build(model, data, cache=False).to_bytes() for data in forms + paths}) == 1


def test_a_folder_of_pictures_is_read_as_the_options_say(g, tmp_path):
    model, folder = classifier(g), tmp_path / "photos"
    folder.mkdir()
    pixels = g.random.integers(0, 256, (4, 16, 16, 3), np.uint8)
    for i, picture in enumerate(pixels):
        # As for `ingot run`, the content decides what a file is.
        Image.fromarray(picture).save(folder / f"{i}{['.jfif', '', '.webp', '.tmp'][i]}", "PNG")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    flags = ["--calibration-data", folder, "--image-mean", "0.5", "--image-std", "0.25", "-O0"]
    run_ingot("build", tmp_path / "m.onnx", "-o", tmp_path / "e", "--precision", "int8", *flags)
    feed = {"x": (pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255 - 0.5) / 0.25}
    assert error_of(ingot.load(tmp_path / "e"), model, feed) < 0.03
    (folder / "broken.jpg").write_bytes(b"\xff\xd8\xff junk")
    message = ingot_error(
        "build", tmp_path / "m.onnx", "-o", tmp_path / "e", "--precision", "int8", *flags
    )
    assert "broken.jpg" in message


def test_a_calibration_cache_stands_in_for_the_samples(g, tmp_path):
    model = classifier(g)
    text = build(model, samples(g, 16)).calibration_cache()
    assert text.startswith("TRT-")
    (tmp_path / "a").write_text(text)
    (tmp_path / "b").write_bytes(
        ("\ufeff" + text + "un:known: 3c010a14\n").replace("\n", "\r\n").encode()
    )
    first, second = (build(model, tmp_path / name) for name in "ab")
    feed = g.feed(n=8)
    assert_same_bits(first.run(feed), second.run(feed))
    assert set(precisions(first).values()) == {"8-bit"}
    assert error_of(first, model, feed) < 0.04


def test_a_caches_scale_is_the_range_over_127(g, tmp_path):
    model = g.model(y=g.input(1, 2) @ np.eye(2, dtype=np.float32))
    (tmp_path / "cache").write_text("TRT-8602-EntropyCalibration2\nx: 3c010a14\n")
    y = build(model, tmp_path / "cache").run({"x": np.float32([[3, 0.01]])})["y"]
    np.testing.assert_allclose(y, [[127 * 0.007876, 0.007876]], rtol=1e-3)


def test_a_layer_without_a_range_stays_wide_and_is_named(g, tmp_path, caplog):
    (tmp_path / "cache").write_text("TRT-8602-MinMaxCalibration\nx: 3d010a14\n")
    engine = build(classifier(g), tmp_path / "cache")
    assert list(precisions(engine).values()).count("8-bit") == 1
    assert "has no range" in caplog.text


@pytest.mark.parametrize("value", [0.0, 2.5])
def test_one_constant_sample_gives_a_sound_engine(g, value):
    model, feed = classifier(g), {"x": np.full((1, 3, 16, 16), value, np.float32)}
    assert error_of(build(model, [feed]), model, feed) < 0.03


def test_the_engine_cache_tells_samples_apart(g, cache):
    model, first, second = classifier(g), samples(g, 2), samples(g, 2)
    files = [build(model, data).to_bytes() for data in (first, second, first)]
    assert files[0] == files[2] != files[1]
    assert len(list((cache / "engines").iterdir())) == 2


def test_pins_go_by_pattern_and_the_last_wins(g):
    pins = {"*": "wide", "he?d": "8-bit"}
    chosen = precisions(build(classifier(g), samples(g, 2), layer_precisions=pins))
    assert [name for name, precision in chosen.items() if precision == "8-bit"] == ["head"]


ONE = np.ones((1, 3, 16, 16), np.float32)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, {}, "needs calibration data"),
        ([], {}, "holds no samples"),
        ([ONE, ONE * np.nan], {}, 'sample 2: input "x" holds NaN'),
        ([ONE * np.inf], {}, "infinite or NaN"),
        ([ONE[:, :2]], {}, r"is \[1, 2, 16, 16\], but the model takes \[n, 3, 16, 16\]"),
        ([{"image": ONE}], {}, 'an array called "image", but the model\'s inputs are "x"'),
        ([ONE.astype(np.uint8)], {}, "is uint8, but the model takes float32"),
        ("absent.npz", {}, "absent.npz"),
        (3, {}, "calibration_data must be"),
        ([ONE], {"precision": "bf16"}, "for int8, fp8 and mixed"),
        ([ONE], {"precision": "mixed", "latency_factor": 0.9}, "must be 1 or more"),
        ([ONE], {"latency_factor": 1.3}, "for the precision mixed"),
        ([ONE], {"layer_precisions": {"typo": "wide"}}, 'no layer is called "typo"'),
        ([ONE], {"layer_precisions": {"head": "fp7"}}, 'must be "wide" or "8-bit"'),
        ([ONE], {"calibration": ingot.Calibration(method="best")}, "no calibration method"),
    ],
)
def test_bad_requests(data, options, message):
    with pytest.raises(ingot.Error, match=message):
        build(classifier(Graph()), data, **options)


def test_an_exception_of_the_samples_passes_through(g):
    def broken():
        yield ONE
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        build(classifier(g), broken())


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_models_that_arrive_quantised_run_on_integer_kernels(exact_target, g, tmp_path, form):
    import onnx
    from onnxruntime import quantization

    source, coded = tmp_path / "m.onnx", tmp_path / "q.onnx"
    model = feed_forward(g) if form == "dynamic" else classifier(g)
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, source)
    data = iter(samples(g, 8))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(data, None)

    # Without VNNI, ONNX Runtime's own kernels saturate on full-range weights.
    settings = {"per_channel": True, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(source, coded, **settings)
    else:
        settings |= {
            "quant_format": quantization.QuantFormat[form],
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(source, coded, Reader(), **settings)
    engine, feed = exact_target.build(coded), g.feed(n=4, length=9)
    assert relative_error(engine.run(feed)["y"], onnx_runtime(onnx.load(coded))(feed)["y"]) < 0.02
    layers = [s for s in engine.inspect()["steps"] if s["kind"] in ("conv", "depthwise", "linear")]
    assert all("int8" in step["precision"] for step in layers[1:])


@pytest.mark.parametrize(
    "pattern", ["conv0", "conv3", "conv4", "conv6", "conv9", "conv11", "conv13"]
)
def test_a_wide_layer_among_narrow_ones(exact_target, g, pattern):
    model = classifier(g)
    pins = {pattern: "wide"}
    engine = build(model, samples(g, 16), device=exact_target.device, layer_precisions=pins)
    assert error_of(engine, model, g.feed(n=8)) < 0.03


@pytest.mark.parametrize(("precision", "most_error"), [("int8", 0.02), ("fp8", 0.08)])
@pytest.mark.parametrize("depth", [24, 64])
def test_a_transformer_layer(exact_target, g, precision, most_error, depth):
    model = encoder(g, depth=depth)
    engine = build(model, samples(g, 16, length=30), precision, exact_target.device)
    assert error_of(engine, model, g.feed(length=77)) < most_error


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_on_a_gpu_norms_and_attention_write_their_codes(g, nvrtc, precision):
    engine = build(encoder(g), samples(g, 2), precision, "cuda", arch="sm_90")
    kinds = [step["kind"] for step in engine.inspect()["steps"]]
    assert kinds == ["layer_norm", "linear", "attention", "linear", "layer_norm", "linear"]


def test_a_pin_reaches_a_layer_that_was_merged_into_another(g):
    engine = build(encoder(g), samples(g, 2), layer_precisions={"v": "wide"})
    assert list(precisions(engine).values()) == ["wide", "8-bit", "8-bit"]


def test_a_channel_with_large_values_and_large_weights_stays_wide(exact_target, g):
    gains = np.ones(128, np.float32)
    gains[[5, 77]] = 30
    weights = g.random.standard_normal((128, 32)).astype(np.float32) * 0.1
    weights[[5, 77], 0] = 10
    x = g.input("n", 128, make=lambda shape: g.random.standard_normal(shape) * gains)
    model = g.model(y=g.MatMul(x, weights, name="layer"))
    data, feed = [g.feed(n=256)], g.feed(n=256)
    engine = build(model, data, device=exact_target.device)
    assert {5, 77} <= set(engine.inspect()["quantization"]["layers"][0]["wide_channels"])
    plain = build(model, data, calibration=ingot.Calibration(smoothing=False))
    expected = feed["x"] @ weights
    errors = [np.abs(e.run(feed)["y"] - expected)[:, 1:].mean() for e in (engine, plain)]
    assert errors[0] < errors[1] / 10
    assert largest_range(engine.calibration_cache()) > 60


def largest_range(cache):
    scales = [bytes.fromhex(line.rpartition(" ")[2]) for line in cache.splitlines()[1:]]
    return 127 * max(np.frombuffer(scale, ">f4")[0] for scale in scales)


def test_rounding_errors_of_weights_cancel_on_inputs_like_the_samples(g):
    # The channels move together, and one large weight makes each filter's steps coarse.
    mixing = g.random.standard_normal((4, 64))
    x = g.input("n", 64, make=lambda shape: g.random.standard_normal((shape[0], 4)) @ mixing)
    weights = (g.random.standard_normal((64, 48)) * 0.02).astype(np.float32)
    weights[0] = 2
    model = g.model(y=g.MatMul(g.Where(np.arange(64) > 0, x, 0.0), weights))
    plain = ingot.Calibration(method="minmax", smoothing=False)
    engine = build(model, [g.feed(n=512)], calibration=plain)
    nearest = np.rint(weights * 127 / 2) * 2 / 127
    feed = g.feed(n=64)
    rows = feed["x"][:, 1:]
    error_of_nearest = relative_error(rows @ nearest[1:], rows @ weights[1:])
    assert error_of(engine, model, feed) < error_of_nearest / 2


def test_a_channel_that_the_samples_left_quiet_is_not_clipped(g):
    x = g.Relu(g.input("n", 32))
    model = g.model(y=g.MatMul(x, g.weights(32, 32)))
    loud = g.random.random((64, 32), np.float32)
    quiet = loud * np.float32([1] + [0.01] * 31)
    engine = ingot.build(model, "cpu", "int8", opt_level=0, calibration_data={"x": quiet})
    expected = ingot.build(model, "cpu", opt_level=0).run({"x": loud})["y"]
    assert relative_error(engine.run({"x": loud})["y"], expected) < 0.02


@pytest.mark.parametrize(("precision", "stored"), [("int8", "int8"), ("fp8", "float8")])
def test_a_shortcut_stays_in_8_bits_where_steps_overlap(nvrtc, g, precision, stored):
    engine = build(classifier(g), samples(g, 2), precision, "cuda", arch="sm_90")
    shortcut = next(step for step in engine.inspect()["steps"] if "1x1" in step["summary"])
    assert "16 to 32" in shortcut["summary"]
    assert stored in shortcut["outputs"][0]["type"]


@pytest.mark.parametrize("is_reversed", [0, 1])
def test_samples_stay_whole_where_the_first_axis_is_time(g, is_reversed):
    running_sum = g.CumSum(g.input("time", 1, 16), 0, reverse=is_reversed)
    model = g.model(y=running_sum @ g.weights(16, 16))
    data = [{"x": g.feed(time=40)["x"] + 1} for _ in range(8)]
    engine = build(model, data)
    assert error_of(engine, model, data[0]) < 0.03


def test_an_fp16_model_is_calibrated(g, tmp_path):
    def halves(*shape):
        return np.float16(g.random.standard_normal(shape) / 8)

    x = g.input("n", 16, 6, 6, dtype=np.float16)
    hidden = g.Relu(g.Conv(x, halves(16, 16, 3, 3), halves(16)))
    rounded = g.cast(g.cast(hidden, np.float32) * 0.5, np.float16)
    model = g.model(y=g.Conv(rounded, halves(8, 16, 1, 1)))
    data = [g.feed(n=2) for _ in range(8)]
    engine = build(model, data)
    assert engine.run(data[0])["y"].dtype == np.float16
    assert error_of(engine, model, data[0]) < 0.04
    assert sum("int8" in step["summary"] for step in engine.inspect()["steps"]) >= 2
    (tmp_path / "ranges").write_text(engine.calibration_cache())
    assert error_of(build(model, tmp_path / "ranges"), model, data[0]) < 0.06


def test_the_search_times_engines_at_the_samples_shapes(g):
    features = g.Flatten(g.Conv(g.input("n", 8, "h", "w"), g.weights(8, 8, 3, 3)))
    model = g.model(y=features @ g.weights(8 * 7 * 7, 4))
    data = [g.feed(n=1, h=9, w=9) for _ in range(8)]
    assert error_of(build(model, data, "mixed"), model, data[0]) < 0.05
