"""Plugins in shared libraries, compiled as their authors would."""

import pickle
import shutil
import subprocess
from pathlib import Path

import ingot
import numpy as np
import pytest

from support.command import ingot_error, run_ingot
from support.targets import CPU

ROOT = Path(__file__).parents[2]
SHIFT = Path(__file__).with_name("shift.c")


def compile_shift(path, **macros):
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    command = ["cc", "-std=c99", "-shared", "-fPIC", "-I", ROOT / "include", *flags, SHIFT]
    subprocess.run([*command, "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def shift(tmp_path_factory):
    return compile_shift(tmp_path_factory.mktemp("plugin") / "shift.so")


@pytest.fixture
def engine_file(g, shift, tmp_path):
    model = g.model(y=g.Shift(g.input("n"), amount=2.0, name="mine"))
    CPU.build(model, plugins=[shift]).save(tmp_path / "m.engine")
    return tmp_path / "m.engine"


def run(engine, *values):
    return engine.run({"x": np.float32(values)})["y"].tolist()


def test_the_example_builds_with_clang_against_the_installed_package(g, tmp_path):
    clang = shutil.which("clang++-19") or shutil.which("clang++")
    build_tree = Path(shutil.which("ingot")).parent
    if clang is None or not (build_tree / "cmake_install.cmake").exists():
        pytest.skip("it needs Clang and Ingot's build tree")
    source = shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "source")
    settings = [f"-DCMAKE_PREFIX_PATH={tmp_path}/usr", f"-DCMAKE_CXX_COMPILER={clang}", "-GNinja"]
    for arguments in [
        ["--install", build_tree, "--prefix", tmp_path / "usr"],
        ["-S", source, "-B", tmp_path / "build", *settings],
        ["--build", tmp_path / "build"],
    ]:
        subprocess.run(["cmake", *arguments], check=True)
    plugin = ["--plugin", tmp_path / "build" / "libsoft_clip.so"]
    model = g.save(tmp_path / "m.onnx", y=g.SoftClip(g.input("n", 5), limit=0.5, domain="mine"))
    x = g.feed()["x"]
    np.save(tmp_path / "x.npy", x)
    run_ingot("build", model, "-o", tmp_path / "m.engine", *CPU.flags, *plugin)
    files = ["--input", f"x={tmp_path}/x.npy", "-o", tmp_path / "y.npz"]
    run_ingot("run", tmp_path / "m.engine", *files, *plugin)
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], 0.5 * np.tanh(2 * x), rtol=1e-6)


def test_an_engine_records_its_plugins_and_never_loads_them(engine_file, shift):
    engine = ingot.load(engine_file, plugins=[shift])
    assert run(engine, 1, 5) == run(pickle.loads(pickle.dumps(engine)), 1, 5) == [3, 7]
    assert run(ingot.add_plan(engine_file, "cpu", plugins=[shift]), 0) == [2]
    assert engine.inspect()["plugins"] == [{"name": "Shift", "version": "1", "namespace": ""}]
    assert "Shift" in run_ingot("inspect", engine_file).stdout
    assert shift.name.encode() not in engine_file.read_bytes()
    # That this process has loaded the library before makes no difference.
    wanted = '"mine".*plugin "Shift" version "1", which is not loaded.*--plugin'
    with pytest.raises(ingot.Error, match=wanted):
        ingot.load(engine_file)


@pytest.mark.parametrize(
    ("macros", "message"),
    [
        ({"VERSION": '"2"'}, 'needs plugin "Shift" version "1".*"Shift" version "2" .from.*new.so'),
        ({"FIELD": '{"amount",1,0}'}, '"Shift".*field "amount" must be an integer, but is a float'),
        ({"FIELD": '{"by",2,0}'}, '"Shift".*field "by" is missing'),
        ({"FIELD": '{"by",2,1}'}, '"Shift".*no field "amount". Its fields: "by"'),
        ({"FIELD": '{"amount",9,0}'}, "new.so.*a field without a name or a known type"),
        ({"ABI": 2}, "new.so.*version 2 of the plugin interface, but this Ingot has version 1"),
        ({"OUTPUT_TYPE": 99}, '"Shift".*output 0 has the unknown element type 99'),
        ({"OUTPUT_TYPE": 6}, 'output "y" is declared as'),
        ({"ingot_plugins": "other"}, "new.so.*no function ingot_plugins"),
        ({"EXTRA": "({int absent(void); absent();})"}, "new.so.*undefined symbol: absent"),
    ],
)
def test_a_plugin_that_does_not_fit_the_engine_is_explained(engine_file, tmp_path, macros, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.load(engine_file, plugins=[compile_shift(tmp_path / "new.so", **macros)])


def test_a_model_without_its_plugin_says_how_to_load_one(g, tmp_path):
    model = g.save(tmp_path / "m.onnx", g.Shift(g.input(2), amount=1.0, domain="TRT"))
    message = ingot_error("build", model, "-o", tmp_path / "m.engine")
    assert all(part in message for part in ['"TRT.Shift"', "--plugin"])
    assert "EfficientNMS_TRT" not in message


def test_files_that_are_no_libraries_are_named(g, tmp_path, shift):
    model = g.model(g.Neg(g.input(2)))
    (tmp_path / "text.so").write_text("not a library")
    for name in ["text.so", "absent.so"]:
        with pytest.raises(ingot.Error, match=f'plugin library ".*{name}"'):
            CPU.build(model, plugins=[tmp_path / name])
    CPU.build(model, plugins=[shift, str(shift)])
    with pytest.raises(ingot.Error, match="given twice.*shift.so.*copy.so"):
        CPU.build(model, plugins=[shift, shutil.copy(shift, tmp_path / "copy.so")])


def test_a_failing_kernel_leaves_the_engine_usable(engine_file, shift):
    engine = ingot.load(engine_file, plugins=[shift])
    with pytest.raises(ingot.Error, match=r'node "mine".*"Shift".*element 1 is NaN'):
        run(engine, 0, np.nan)
    assert run(engine, 0, 1) == [2, 3]


def test_a_rebuilt_library_never_meets_what_the_old_one_computed(g, tmp_path, cache):
    """The constant is folded by the plugin, so a stale engine would show."""
    model = g.save(tmp_path / "m.onnx", y=g.given([0]) + g.Shift([1.0], amount=2.0))
    library, engine = tmp_path / "shift.so", tmp_path / "m.engine"
    for extra, is_cached in [(0, False), (0, True), (10, False)]:
        compile_shift(library, EXTRA=extra)
        log = run_ingot("build", model, "-o", engine, "-v", "--plugin", library, *CPU.flags).stderr
        assert ("comes from the cache" in log) == is_cached
        assert run(ingot.load(engine), 0) == [3 + extra]
    CPU.build(model, plugins=[library])
    compile_shift(tmp_path / "next.so", EXTRA=20).replace(library)
    with pytest.raises(ingot.Error, match="has changed since this process loaded it"):
        CPU.build(model, plugins=[library])


def test_an_override_holds_for_one_build_and_for_the_models_own_nodes(g, tmp_path):
    relu = compile_shift(tmp_path / "relu.so", NAME='"Relu"', FIELD='{"unused",2,1}', EXTRA=7)
    model = g.model(y=g.Relu(g.input(2)))
    assert run(CPU.build(model, plugins=[relu]), -1, 1) == [6, 8]
    plain = CPU.build(model)
    assert run(plain, -1, 1) == run(ingot.load(plain.to_bytes(), plugins=[relu]), -1, 1) == [0, 1]
