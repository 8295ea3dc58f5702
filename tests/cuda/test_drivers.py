"""Drivers and toolkits of CUDA 12, with a mock in place of the driver."""

import os
import re
import subprocess
from pathlib import Path

import onnx
import pytest

from support.command import run_ingot

pytestmark = pytest.mark.no_gpu

ROOT = Path(__file__).parents[2]
CUDA_12 = ROOT / ".venv/cuda12/nvidia"
HEADERS = [CUDA_12 / "cuda_runtime/include", CUDA_12 / "cuda_nvrtc/include"]


@pytest.fixture(autouse=True)
def cuda_12():
    if not CUDA_12.exists() or "built without CUDA" in run_ingot("doctor").stdout:
        pytest.skip("it needs the CUDA back end, and `scripts/install.sh test`")


def compile_with_cuda_12(*arguments):
    folders = [ROOT / "src", ROOT / "include", *HEADERS]
    command = ["g++", "-std=c++20", "-DFMT_HEADER_ONLY", *(f"-I{each}" for each in folders)]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def install(tmp_path, monkeypatch):
    """The mock has only the functions that CUDA 12's header names."""

    def with_driver(version, arch=86, has_nvrtc_12=True):
        source = Path(__file__).with_name("mock") / "driver.cpp"
        header = compile_with_cuda_12("-E", "-xc++", HEADERS[0] / "cuda.h")
        names = set(re.findall(r"CUresult\s+(cu\w+)\(", header))
        names -= set(re.findall(r"int (cu\w+)\(", source.read_text()))
        if version < 12000:
            names.remove("cuTensorMapEncodeTiled")
        rest = tmp_path / "rest.cpp"
        rest.write_text("".join(f'extern "C" int {name}() {{ return 0; }}\n' for name in names))
        settings = f"-DMOCK_CUDA_VERSION={version}", f"-DMOCK_ARCH={arch}"
        compile_with_cuda_12(
            "-shared", "-fPIC", *settings, source, rest, "-o", tmp_path / "libcuda.so.1"
        )
        folders = [tmp_path, *[CUDA_12 / "cuda_nvrtc/lib"] * has_nvrtc_12]
        monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join(map(str, folders)))

    return with_driver


@pytest.fixture
def model(g, tmp_path):
    onnx.save(g.model(g.Relu(g.input(8, 64) @ g.weights(64, 64))), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def findings():
    rows = (re.split(r"\s{2,}", line) for line in run_ingot("doctor").stdout.splitlines())
    return {subject: (state, text) for subject, state, text in rows}


def test_the_back_end_compiles_against_cuda_12s_headers(tmp_path):
    sources = (ROOT / "src/cuda/device").glob("*.cpp")
    for source in sources:
        if re.search(r"driver\(\)|nvrtc\(\)", source.read_text()):
            compile_with_cuda_12("-fsyntax-only", source)


def test_a_driver_for_cuda_12_gets_nvrtc_12(install, model, tmp_path):
    install(12020)
    found = findings()
    assert found["Driver"] == ("ok", "for CUDA 12.2")
    assert found["cuda:0"] == ("ok", "Mock GPU, sm_86")
    assert found["NVRTC"] == ("ok", "NVRTC 12.4")
    assert "cuda:0" in run_ingot("build", model, "-O0", "-o", tmp_path / "e").stdout


def test_kernels_that_the_driver_cannot_load_are_compiled_again(install, model, tmp_path):
    if not findings()["NVRTC"][1].startswith("NVRTC 13"):
        pytest.skip("it needs NVRTC 13 too")
    run_ingot("build", model, "-O0", "--arch", "sm_86", "-o", tmp_path / "e")
    install(12020)
    messages = run_ingot("run", tmp_path / "e", "--device", "cuda").stderr
    assert messages.count("compiled again with NVRTC 12.4") == 1


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        ({"version": 11080}, "R525"),
        ({"version": 12020, "has_nvrtc_12": False}, "ingot-engine[cuda12]"),
        ({"version": 12020, "arch": 52}, "sm_52 is too old: Ingot needs sm_61"),
    ],
)
def test_a_gpu_that_is_passed_over_gets_a_warning(install, model, tmp_path, machine, advice):
    install(**machine)
    if findings()["NVRTC"][0] == "ok" and not machine.get("has_nvrtc_12", True):
        pytest.skip("this machine has an NVRTC 12 of its own")
    result = run_ingot("build", model, "-O0", "-o", tmp_path / "e")
    assert re.search(f"warning: using the CPU.*{re.escape(advice)}", result.stderr)
    assert any(state == "missing" and advice in text for state, text in findings().values())
