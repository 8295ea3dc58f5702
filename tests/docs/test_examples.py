"""Runs the examples of the README and of docs/. Those of one page share a folder, in order.

A line `<!-- needs: gpu -->` or `<!-- needs: PACKAGE -->` ahead of an example skips it without that.
"""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ingot import _core
from PIL import Image

from support.targets import has_gpu

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"(?:<!-- needs: (\w+) -->\n)?^```(python|cpp|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL
)
# These tests run under make, so it only checks that it knows the targets.
SHELL_PRELUDE = f'make() {{ command make -n -C "{ROOT}" "$@" >/dev/null; }}\n'


@pytest.fixture
def folder(tmp_path):
    """The files that examples name."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "include").symlink_to(ROOT / "include")
    (tmp_path / "build").symlink_to(Path(shutil.which("ingot")).parent)
    shutil.copy(ROOT / "examples/demo/fashion.onnx", tmp_path / "model.onnx")
    images = np.random.default_rng(0).random((16, 1, 28, 28), np.float32)
    np.save(tmp_path / "images.npy", images)
    (tmp_path / "photos").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(np.uint8(255 * image[0])).save(tmp_path / "photos" / f"{number}.png")
    (tmp_path / "labels.txt").write_text("".join(f"class {number}\n" for number in range(10)))
    return tmp_path


def run(command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"


def is_present(need):
    return has_gpu() if need == "gpu" else importlib.util.find_spec(need) is not None


def cases():
    for page in PAGES:
        for need in sorted({example[0] for example in EXAMPLE.findall(page.read_text())}):
            yield pytest.param(page, need, id=f"{page.name}-{need}".rstrip("-"))


@pytest.mark.parametrize(("page", "need"), list(cases()))
def test_the_examples_run(page, need, folder, monkeypatch):
    if need and not is_present(need):
        pytest.skip(f"there is no {need}")
    if need == "ray":
        from ingot.ray._private_cluster import private_environment

        for name, value in private_environment(folder).items():
            monkeypatch.setenv(name, value)
        # Or Ray would join the cluster that was started last, such as another test's.
        monkeypatch.setenv("RAY_ADDRESS", "local")
    python = ""
    for needed, language, code in EXAMPLE.findall(page.read_text()):
        if needed not in ("", need):
            continue
        if language == "python":
            python += code
        elif language == "sh":
            run(["bash", "-euc", SHELL_PRELUDE + code], folder)
        else:
            (folder / "example.cpp").write_text(code)
            flags = ["-std=c++20", "-Iinclude", "-Lbuild", "-lingot", f"-Wl,-rpath,{folder}/build"]
            run([os.environ.get("CXX", "g++"), "example.cpp", *flags, "-o", "example"], folder)
            run(["./example"], folder)
    (folder / "example.py").write_text(python)
    run([sys.executable, "example.py"], folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"(?<!\[)\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for path in re.findall(r"\b(?:bench|cli|scripts|src|tests)/[\w/]+\.\w+", text):
        assert (ROOT / path).exists()


def test_the_table_of_operators_is_the_registry():
    rows = re.findall(
        r"^\| `(\w+)` \| (ONNX|com\.\w+|mm\w+) \|",
        (ROOT / "docs/operators.md").read_text(),
        re.MULTILINE,
    )
    names = [name if domain == "ONNX" else f"{domain}.{name}" for name, domain in rows]
    assert sorted(names) == _core.supported_operators()


def test_the_api_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/api_reference.py"))
    assert (ROOT / "docs/api.md").read_text() == script["reference"](), (
        "run scripts/api_reference.py"
    )
