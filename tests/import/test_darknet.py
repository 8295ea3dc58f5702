"""Darknet's files, checked against OpenCV's reader."""

import runpy
import subprocess
import sys
from pathlib import Path

import ingot
import numpy as np
import pytest

from support import darknet
from support.command import ingot_error, run_ingot
from support.targets import CPU, assert_same_bits

NETWORKS = {
    "v3-tiny": darknet.v3_tiny,
    "v4-tiny": lambda: darknet.v4_tiny(side=160, classes=6, width=8),
    "v4": lambda: darknet.v4_blocks(scale_x_y=1.2, nms_kind="diounms", beta_nms=0.8),
    "scaled-v4": lambda: darknet.v4_blocks(scale_x_y=2.0, new_coords=1),
}
DETECT = Path(__file__).parents[2] / "examples" / "detect" / "detect.py"


@pytest.fixture
def files(tmp_path):
    return darknet.v3_tiny().save(tmp_path)


@pytest.mark.parametrize("name", NETWORKS)
def test_detections_are_those_of_opencv(name, tmp_path):
    net = NETWORKS[name]()
    files, images = net.save(tmp_path), net.images(2)
    expected = darknet.detect_with_opencv(*files, images, net.nms)
    found = CPU.build(ingot.read_darknet(*files)).run({"images": images})
    np.testing.assert_array_equal(found["count"], expected["count"])
    assert darknet.share_found(found, expected, 0.999, 1e-4) == 1


@pytest.mark.parametrize(
    ("precision", "least_share", "least_overlap", "score_tolerance"),
    [("fp32", 1, 0.999, 1e-4), ("fp16", 0.95, 0.98, 0.005)],
)
def test_the_stock_v4_tiny_is_built_saved_and_run_in_another_process(
    tmp_path, precision, least_share, least_overlap, score_tolerance
):
    net = darknet.v4_tiny()
    cfg, weights = net.save(tmp_path)
    assert (len(net.channels), weights.stat().st_size) == (38, 24_251_276)
    images, engine = net.images(1), tmp_path / "yolo.engine"
    np.save(tmp_path / "x.npy", images)
    flags = ["--device", "cpu", "--precision", precision, "-O0", "--no-cache"]
    run_ingot("build", cfg, "--weights", weights, "-o", engine, *flags)
    run_ingot("run", engine, "--input", f"images={tmp_path}/x.npy", "-o", tmp_path / "y.npz")
    found = dict(np.load(tmp_path / "y.npz"))
    fresh = ingot.build(
        ingot.read_darknet(cfg, weights), "cpu", precision, opt_level=0, cache=False
    )
    assert_same_bits(found, fresh.run({"images": images}))
    expected = darknet.detect_with_opencv(cfg, weights, images, net.nms)
    assert darknet.share_found(found, expected, least_overlap, score_tolerance) >= least_share


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").strip().encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("=", " =\t").replace(",", " ,\xa0").replace("[", " [ ").encode(),
        lambda text: ("# café\n" + text.replace("\n", " # x=1\n; [a]\n")).encode("latin-1"),
    ],
)
def test_a_cfg_as_editors_save_it_reads_like_a_clean_one(files, save):
    cfg, weights = files
    clean = ingot.read_darknet(cfg, weights).to_onnx()
    cfg.write_bytes(save(cfg.read_text()))
    assert ingot.read_darknet(cfg, weights).to_onnx() == clean


def test_old_weights_have_a_shorter_header(files):
    cfg, weights = files
    clean = ingot.read_darknet(cfg, weights).to_onnx()
    weights.write_bytes(np.array([0, 1, 0, 0], "<i4").tobytes() + weights.read_bytes()[20:])
    assert ingot.read_darknet(cfg, weights).to_onnx() == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[upsample]", "[reorg3d]", r'the section "\[reorg3d\]" is not supported'),
        ("pad=1", "xnor=1", r'the key "xnor" of \[convolutional\] is not supported'),
        ("pad=1", "pad", '"pad" is neither'),
        ("filters=8", "filters=8x", 'filters is "8x", but must be an integer'),
        ("stride=2", "stride=0", "stride .* must be 1 or more"),
        ("width=160", "width=99999999999", "width .* must be an integer"),
        ("activation=leaky", "activation=selu", 'activation is "selu"'),
        ("layers=-4", "layers=-40", "layers .* only 16 layers come before"),
        ("num=6", "num=9", "num .* anchors lists 6 pairs"),
    ],
)
def test_a_bad_line_is_named(files, old, new, message):
    cfg, weights = files
    lines = cfg.read_text().splitlines()
    number = lines.index(old)
    lines[number] = new
    cfg.write_text("\r\n".join(lines))
    with pytest.raises(ingot.Error, match=f'net.cfg": line {number + 1}: {message}'):
        ingot.read_darknet(cfg, weights)


def test_classes_that_do_not_fit_the_filters_are_refused_at_their_head(files):
    cfg, weights = files
    line = cfg.read_text().splitlines().index("[yolo]") + 1
    cfg.write_text(cfg.read_text().replace("classes=5", "classes=2"))
    with pytest.raises(ingot.Error, match=rf"line {line}: .*\[30\] is not \[21\]"):
        ingot.read_darknet(cfg, weights)


@pytest.mark.parametrize("change", [-40_000, -1, 4])
def test_weights_of_the_wrong_length_are_refused_with_both_sizes(files, change):
    cfg, weights = files
    size = weights.stat().st_size
    weights.write_bytes((weights.read_bytes() + bytes(4))[: size + change])
    message = ingot_error("build", cfg, "--weights", weights, "-o", cfg.with_suffix(".engine"))
    assert f"has {size + change} bytes" in message
    assert f"needs {size}." in message


def test_the_command_asks_for_weights_and_keeps_them(files):
    cfg, weights = files
    assert "--weights" in ingot_error("build", cfg, "-o", cfg.with_suffix(".engine"), status=2)
    assert "being read" in ingot_error("build", cfg, "--weights", weights, "-o", weights)
    assert "--weights" in ingot_error("run", "model.onnx", "--score-threshold", 0.5, status=2)


def test_thresholds_and_the_limit_are_options(files, tmp_path):
    cfg, weights = files
    engine, feed = tmp_path / "yolo.engine", {"images": darknet.v3_tiny().images(1)}
    flags = ["--score-threshold", 0.3, "--iou-threshold", 0.2, "--max-detections", 700]
    run_ingot("build", cfg, "--weights", weights, "-o", engine, "-O0", *CPU.flags, *flags)
    nms = {"score_threshold": 0.3, "iou_threshold": 0.2, "max_output_boxes": 700}
    expected = darknet.detect_with_opencv(cfg, weights, feed["images"], nms)
    found = ingot.load(engine).run(feed)
    assert found["scores"].shape == (1, 700)
    np.testing.assert_array_equal(found["count"], expected["count"])


def test_the_example_draws_boxes_on_a_photo(files, tmp_path):
    from PIL import Image

    CPU.build(ingot.read_darknet(*files, score_threshold=0.01, max_detections=3)).save(
        tmp_path / "yolo.engine"
    )
    pixels = (darknet.v3_tiny().images(1)[0].transpose(1, 2, 0) * 255).astype(np.uint8)
    photo = Image.fromarray(pixels).resize((480, 200))
    photo.save(tmp_path / "photo.png")
    (tmp_path / "names").write_text("thing\r\n" * 5, "utf-8-sig")
    command = [sys.executable, DETECT, "yolo.engine", "photo.png", "-o", "out.png"]
    report = subprocess.check_output([*command, "--labels", "names"], cwd=tmp_path, text=True)
    assert [line.partition(":")[0] for line in report.splitlines()] == ["thing"] * 3
    changed = (np.asarray(Image.open(tmp_path / "out.png")) != np.asarray(photo)).any(-1)
    left, top, right, bottom = map(int, report.splitlines()[0].split()[-4:])
    rows, columns = np.clip([top, bottom], 0, 199), np.clip([left, right], 0, 479)
    assert changed[rows[0] + 1, columns[0] + 1 : columns[1]].all()
    assert changed.mean() < 0.5


def test_int8_finds_the_same_things_after_a_reload(exact_target, files):
    net = darknet.v3_tiny()
    images = net.images(10)
    options = {"opt_level": 0, "calibration_data": {"images": images[2:]}}
    engine = ingot.build(ingot.read_darknet(*files), exact_target.device, "int8", **options)
    found = engine.run({"images": images[:2]})
    assert any("int8" in step["precision"] for step in engine.inspect()["steps"])
    assert_same_bits(ingot.load(engine.to_bytes()).run({"images": images[:2]}), found)
    expected = CPU.build(ingot.read_darknet(*files)).run({"images": images[:2]})
    assert darknet.share_found(found, expected, 0.8, 0.05) >= 0.85


def test_a_network_with_letter_box_gets_photos_between_bars(tmp_path, caplog):
    from PIL import Image

    net = darknet.v3_tiny()
    net.lines.insert(1, "letter_box=1")
    engine = CPU.build(ingot.read_darknet(*net.save(tmp_path), score_threshold=0.01))
    assert "letter_box=1" in caplog.text
    images = net.images(1)
    _, _, height, width = images.shape
    pixels = (images[0, :, 8:-8].transpose(1, 2, 0) * 255).astype(np.uint8)
    images[:] = 0.5
    images[0, :, 8:-8] = pixels.transpose(2, 0, 1) / 255
    best = engine.run({"images": images})["boxes"][0, 0] * np.tile([width, height], 2)
    detect = runpy.run_path(str(DETECT))["detect"]
    corners, _, _ = detect(engine, Image.fromarray(pixels), False, letterbox=True)[0]
    np.testing.assert_allclose(corners, best - [0, 8, 0, 8], atol=1e-3)
