"""The .npy files that `ingot run` reads, and the .npz files that it writes."""

import io
import zipfile

import numpy as np
import pytest

from support.command import ingot_error, run_ingot
from support.targets import assert_same_bits

ARRAY = np.arange(24).reshape(2, 3, 4)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def assert_passes_through(folder, g, array, version=None):
    native = array.astype(array.dtype.newbyteorder("="))
    model = g.save(folder / "m.onnx", y=g.input(*array.shape, dtype=native.dtype))
    (folder / "x.npy").write_bytes(npy_bytes(array, version))
    run_ingot("run", model, "--device=cpu", "--input", "x=x.npy", "-o", "y.npz", cwd=folder)
    assert_same_bits(dict(np.load(folder / "y.npz")), {"y": native})


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefd", ">f4", ">i8", ">u2"])
def test_each_type(tmp_path, g, dtype):
    assert_passes_through(tmp_path, g, ARRAY.astype(dtype))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_in_fortran_order(tmp_path, g, version):
    assert_passes_through(tmp_path, g, np.asfortranarray(ARRAY.astype(">f8")), version)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3)])
def test_scalars_and_empty_arrays(tmp_path, g, shape):
    assert_passes_through(tmp_path, g, np.full(shape, 7, np.float32))


def test_any_name(tmp_path, g):
    x = g.input(2, name="a=b")
    names = ["/head/out:0", "../up", "naïve name", "x.npy"]
    model = g.save(tmp_path / "m.onnx", **{name: x + float(i) for i, name in enumerate(names)})
    np.save(tmp_path / "c=d.npy", np.float32([1, 2]))
    run_ingot("run", model, "--device=cpu", "--input", "a=b=c=d.npy", "-o", "y.npz", cwd=tmp_path)
    assert zipfile.ZipFile(tmp_path / "y.npz").testzip() is None
    expected = {name: np.float32([1 + i, 2 + i]) for i, name in enumerate(names)}
    assert_same_bits(dict(np.load(tmp_path / "y.npz")), expected)


def test_a_failed_write_keeps_the_old_file(tmp_path, g):
    model = g.save(tmp_path / "m.onnx", **{"null\0name": g.input(2)})
    (tmp_path / "y.npz").write_bytes(b"old")
    assert "cannot hold the name" in ingot_error("run", model, "-o", tmp_path / "y.npz")
    assert (tmp_path / "y.npz").read_bytes() == b"old"
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "y.npz"}


@pytest.mark.parametrize("dtype", list("?bQefd"))
def test_the_summary_matches_the_file(tmp_path, g, dtype):
    model = g.save(tmp_path / "m.onnx", y=g.input(50, dtype=dtype))
    text = run_ingot("run", model, "--device=cpu", "-o", tmp_path / "y.npz").stdout
    y = np.load(tmp_path / "y.npz")["y"].astype(np.float64)
    shown = [float(word) for word in text.splitlines()[1].split()[3:-1]]
    assert shown == pytest.approx([y.min(), y.mean(), y.max(), *y[:5]], rel=1e-4)
    assert -1 <= y.min() < y.max() <= 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not an .npy file"),
        (b"PK\3\4 and so on", "the archive has no directory"),
        (npy_bytes(ARRAY)[:-1], "cut short"),
        (npy_bytes(ARRAY)[:40], "header is damaged"),
        (npy_bytes(ARRAY).replace(b"(2,", b"(-2"), "header is damaged"),
        (npy_bytes(ARRAY).replace(b"NUMPY\1", b"NUMPY\4"), "format version is 4"),
        (npy_bytes(np.zeros(2, np.complex64)), '"<c8" is not supported'),
        (npy_bytes(np.array([None])), '"|O" is not supported'),
        (npy_bytes(np.zeros(2, "f4,i4")), "records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(tmp_path, g, content, message):
    model = g.save(tmp_path / "m.onnx", y=g.input(2))
    if content is not None:
        (tmp_path / "x.npy").write_bytes(content)
    error = ingot_error("run", model, "--device=cpu", "--input", f"x={tmp_path / 'x.npy'}")
    assert 'x.npy": ' in error
    assert message in error
