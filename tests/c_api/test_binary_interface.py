"""The C interface and TensorRT's headers, as other compilers and released programs see them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(shutil.which("ingot")).parent
HEADER = ROOT / "include/ingot/ingot_c.h"
# One line for each declaration of version 1. Lines may be added, but none changed or removed.
PROMISED = Path(__file__).with_name("version_1.txt")


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def declarations():
    """Each function, typedef and enumerator, and each struct member with its position."""
    code = output_of("cc", "-E", "-P", "-I", ROOT / "include", HEADER)
    code = code[code.index("typedef int32_t IngotStatus") :]
    code = " ".join(re.sub(r"__attribute__\(\(.*?\)\)\)", "", code).split())
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", code):
        for position, member in enumerate(body.split(";")[:-1]):
            yield f"{name} {position}: {member.strip()}"
    for body in re.findall(r"enum \w+ \{(.*?)\}", code):
        yield from (enumerator.strip() for enumerator in body.split(","))
    rest = re.sub(r"(typedef struct|enum) \w+ \{.*?\} ?\w*;", "", code)
    yield from (part.strip() for part in rest.split(";")[:-1])


def test_no_promised_declaration_has_changed():
    assert set(PROMISED.read_text().splitlines()) - set(declarations()) == set()


def test_the_library_exports_what_the_header_declares_under_its_version():
    library = BUILD / "libingot.so"
    exported = re.findall(r" T (ingot_\w+)", output_of("nm", "-D", "--defined-only", library))
    assert set(exported) == set(re.findall(r"\b(ingot_\w+)\(", " ".join(declarations())))
    assert "[libingot.so.1]" in output_of("readelf", "-d", library)


def test_the_example_is_strict_c99_and_runs(tmp_path):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    linking = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lingot"]
    output_of("cc", *flags, ROOT / "examples/c/classify.c", *linking, "-o", tmp_path / "classify")
    printed = output_of(tmp_path / "classify", ROOT / "examples/demo/fashion.onnx")
    assert re.fullmatch(r"class \d\n", printed)


PROGRAM = """
#include "NvInfer.h"
#include "NvInferPlugin.h"
#include "NvInferRuntime.h"
#include "NvInferRuntimeCommon.h"
#include "NvOnnxConfig.h"
#include "NvOnnxParser.h"
struct Logger : nvinfer1::ILogger { void log(Severity, const char*) noexcept override {} };
int main() {
  Logger logger;
  nvinfer1::IBuilder* builder = nvinfer1::createInferBuilder(logger);
  const bool works = builder && initLibNvInferPlugins(&logger, "");
  delete builder;
  return works && getInferLibMajorVersion() == NV_TENSORRT_MAJOR ? 0 : 1;
}
"""
STRICT = ["-std=c++11", "-pedantic", "-Wall", "-Wextra", "-Werror"]
COMPILERS = {
    "g++": STRICT,
    "clang++": STRICT,
    "x86_64-w64-mingw32-g++-posix": STRICT,
    "nvcc": ["-std=c++11", "-x", "cu"],
}


@pytest.fixture(params=[8, 10])
def tensorrt(request, tmp_path):
    folder = BUILD / f"tensorrt-{request.param}"
    if not folder.exists():
        pytest.skip("it needs Ingot's build tree")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    return folder


@pytest.mark.parametrize("compiler", COMPILERS)
def test_tensorrts_headers_compile_as_cpp11(compiler, tensorrt, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    output_of(
        compiler, *COMPILERS[compiler], "-I", tensorrt / "include", "-c", "main.cpp", cwd=tmp_path
    )
    assert list(tmp_path.glob("main.o*"))


def test_a_program_links_by_tensorrts_names_once_installed(tensorrt, tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "usr")
    assert not list(tmp_path.glob("usr/lib*/libnv*")) + list(tmp_path.glob("usr/include/Nv*"))
    root = next(tmp_path.glob(f"usr/lib*/ingot/{tensorrt.name}"))
    names = ["nvinfer", "nvinfer_plugin", "nvonnxparser", "nvinfer_vc_plugin", "nvinfer_lean"]
    linking = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", *(f"-l{name}" for name in names)]
    output_of("g++", "-I", root / "include", "main.cpp", *linking, cwd=tmp_path)
    output_of(tmp_path / "a.out")
    major = tensorrt.name.removeprefix("tensorrt-")
    assert f"#define NV_TENSORRT_MAJOR {major}\n" in (root / "include/NvInferVersion.h").read_text()
