"""Archives, ONNX tensors, raw bytes, pictures and labels, as `ingot run` reads them."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

from support.command import ingot_error, run_ingot

ARRAY = np.arange(12, dtype=np.float32).reshape(3, 4)
PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 4), np.uint8)
PHOTO = Image.fromarray(PIXELS[:6, :8, :3]).resize((40, 30), Image.Resampling.BICUBIC)


@pytest.fixture(autouse=True)
def in_a_folder_of_any_name(tmp_path, monkeypatch):
    (tmp_path / "写真 é").mkdir()
    monkeypatch.chdir(tmp_path / "写真 é")


def as_read(g, path, shape, *options, dtype=np.float32):
    g.save("m.onnx", y=g.input(*shape, dtype=dtype))
    path = os.path.abspath(path)
    run_ingot("run", "m.onnx", "--device=cpu", "--input", path, "-o", "y.npz", *options)
    return np.load("y.npz")["y"]


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("arrays", [{"arr_0": ARRAY}, {"other": -ARRAY, "x": ARRAY}])
def test_archives(g, save, arrays):
    save("in.npz", **arrays)
    np.testing.assert_array_equal(as_read(g, "in.npz", ("n", 4)), ARRAY)
    os.rename("y.npz", "own.npz")
    run_ingot("run", "m.onnx", "--device=cpu", "--input", "own.npz", "-o", "y.npz")
    np.testing.assert_array_equal(np.load("y.npz")["y"], ARRAY)


def test_an_archive_made_by_a_file_manager(g):
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/", "")
        archive.writestr("data/x.npy", saved(np.save, ARRAY))
        archive.writestr("__MACOSX/data/._x.npy", "fork")
        archive.comment = b"a comment"
    np.testing.assert_array_equal(as_read(g, "in.zip", (3, 4)), ARRAY)


def test_an_onnx_tensor(g):
    onnx.save_tensor(onnx.numpy_helper.from_array(ARRAY), "input_0.pb")
    np.testing.assert_array_equal(as_read(g, "input_0.pb", ("n", "m")), ARRAY)


@pytest.mark.parametrize(("shape", "options"), [(("n", 4), []), (("n", "m"), ["--shape=x=3x4"])])
def test_raw_bytes(g, shape, options):
    ARRAY.tofile("x.BIN")
    np.testing.assert_array_equal(as_read(g, "x.BIN", shape, *options), ARRAY)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_each_kind_of_png(g, mode):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save("x.PNG")
    expected = np.asarray(picture.convert("RGBA"))[None, ..., :3]
    actual = as_read(g, "x.PNG", ("n", "h", "w", 3), dtype=np.uint8)
    np.testing.assert_array_equal(actual, expected)


def test_sixteen_bits_are_kept(g):
    levels = np.arange(35, dtype=np.uint16).reshape(5, 7) * 1001
    Image.fromarray(levels).save("x.png")
    np.testing.assert_allclose(as_read(g, "x.png", ("n", 5, 7))[0], levels / 65535, atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "options"), [("RGB", {}), ("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})]
)
def test_each_kind_of_jpeg_under_a_wrong_name(g, mode, options):
    PHOTO.convert(mode).save("x.png", "JPEG", subsampling=0, **options)
    expected = np.asarray(Image.open("x.png").convert("RGB")).transpose(2, 0, 1)
    actual = as_read(g, "x.png", (3, 30, 40), "--image-white=255")
    np.testing.assert_allclose(actual, expected, atol=3)  # The standard lets decoders differ.


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("path", ["x.JPG", "x.png"])
def test_a_picture_is_turned_upright(g, orientation, path):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    PHOTO.save(path, exif=exif, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    actual = as_read(g, path, ("h", "w", 3), "--image-white=255")
    np.testing.assert_allclose(actual, expected, atol=3)


@pytest.mark.parametrize(
    ("size", "options", "box"),
    [((9, 7), [], None), ((50, 70), [], None), ((8, 8), ["--image-crop=0.8"], (8, 3, 32, 27))],
)
def test_resizing_and_normalising(g, size, options, box):
    picture = Image.fromarray(PIXELS[..., :3])
    picture.save("x.png")
    bands = [b.convert("F").resize(size, Image.Resampling.BILINEAR, box) for b in picture.split()]
    expected = (np.stack(bands[::-1]) / 255 - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5
    options = [*options, "--image-mean=0.1,0.2,0.3", "--image-std=0.5", "--image-bgr"]
    actual = as_read(g, "x.png", (1, 3, *size[::-1]), *options)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


@pytest.mark.parametrize(("width", "height"), [(40, 50), (60, 30)])
def test_a_letterbox_has_grey_bars(g, width, height):
    Image.fromarray(PIXELS[..., :3]).save("x.png")
    expected = np.full((height, width, 3), 0.5)
    top, left = (height - 30) // 2, (width - 40) // 2
    expected[top : top + 30, left : left + 40] = PIXELS[..., :3] / 255
    actual = as_read(g, "x.png", (height, width, 3), "--image-letterbox")
    np.testing.assert_allclose(actual, expected, atol=1e-5)


JPEG, PNG = saved(PHOTO.save, "JPEG"), saved(PHOTO.save, "PNG")
NPZ = saved(np.savez, x=ARRAY)


@pytest.mark.parametrize(
    ("path", "content", "shape", "options", "message"),
    [
        ("x.jpg", JPEG[:-40], (1, 3, 8, 8), [], "cut short"),
        ("x.png", PNG[:-40], (1, 3, 8, 8), [], "cut short"),
        ("x.webp", b"RIFF0000WEBP", (1, 3, 8, 8), [], "a JPEG or a PNG"),
        ("x.png", PNG, (1, 100), [], "no axis for 1, 3 or 4 channels"),
        ("x.png", PNG, (1, 3, 8, 8), ["--image-mean=1,2"], "has 2 numbers"),
        ("x.png", PNG, (1, 3, 8, 8), ["--image-std=0"], "must not be 0"),
        ("x.png", PNG, (1, 3, 8, 8), ["--image-crop=2"], "at most 1"),
        ("x.bin", bytes(20), ("n", 4), [], "20 bytes do not make a float32 array"),
        ("x.bin", bytes(16), ("n", "m"), [], "several sizes open"),
        ("x.pb", b"\xff\xff", (3, 4), [], "cut short or damaged"),
        ("x.npz", NPZ[:-30], (3, 4), [], "cut short"),
        ("x.npz", NPZ.replace(ARRAY.tobytes(), bytes(48)), (3, 4), [], "checksum is wrong"),
        ("x.npz", saved(np.savez, a=1, b=2), (3, 4), [], 'no array called "x", only ["a", "b"]'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(g, path, content, shape, options, message):
    Path(path).write_bytes(content)
    g.save("m.onnx", y=g.input(*shape))
    error = ingot_error("run", "m.onnx", "--device=cpu", "--input", f"x={path}", *options)
    assert f'cannot read "{path}"' in error
    assert message in error


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_top_classes(g, encoding, line_end):
    labels = ["crème brûlée", "猫 🐈", "red \x1b[31m", "", ""]
    Path("labels.txt").write_bytes(line_end.join(labels).encode(encoding))
    g.save("m.onnx", scores=g.input("n", 3))
    np.save("x.npy", np.float32([[5, 7, 1], [2, 1, 3]]))
    text = run_ingot("run", "m.onnx", "--input=x.npy", "--labels=labels.txt", "--top=2").stdout
    assert [line.split(maxsplit=4)[1:] for line in text.splitlines()[-4:]] == [
        ["0", "1", "7", "猫 🐈"],
        ["0", "0", "5", "crème brûlée"],
        ["1", "2", "3", "red \\x1b[31m"],
        ["1", "0", "2", "crème brûlée"],
    ]


def test_labels_that_fit_no_output(g):
    Path("labels.txt").write_text("a\nb\n")
    g.save("m.onnx", scores=g.input(1, 3))
    error = run_ingot("run", "m.onnx", "--labels=labels.txt", status=1).stderr
    assert 'there are 2 labels, but no output has as many classes: "scores" is 1x3' in error
