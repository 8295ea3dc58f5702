"""The tests need `import ingot` and the `ingot` command to work. `make test` sees to both."""

import os

import ingot
import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
pytest.register_assert_rewrite("support")

from support.graphs import Graph  # noqa: E402
from support.targets import TARGETS, has_gpu  # noqa: E402


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")
    if item.get_closest_marker("no_gpu") and has_gpu():
        pytest.skip("there is a GPU")


def pytest_generate_tests(metafunc):
    """`target` is each device at each precision, and `exact_target` each device in FP32."""
    exact = [target for target in TARGETS if target.precision == "fp32"]
    for name, targets in [("target", TARGETS), ("exact_target", exact)]:
        if name in metafunc.fixturenames:
            cases = [
                pytest.param(t, id=str(t), marks=[pytest.mark.gpu] if t.device == "cuda" else [])
                for t in targets
            ]
            metafunc.parametrize(name, cases)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["INGOT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("INGOT_CACHE_SIZE", None)


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """A cache folder for one test alone, which does not exist yet."""
    folder = tmp_path_factory.mktemp("own") / "cache"
    monkeypatch.setenv("INGOT_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def nvrtc():
    g = Graph()
    try:
        ingot.build(g.model(g.Relu(g.input(2))), device="cuda", arch="sm_90", opt_level=0)
    except ingot.Error as error:
        if "without CUDA's headers" in str(error) or "libnvrtc" in str(error):
            pytest.skip("there is no NVRTC")
        raise


@pytest.fixture
def g():
    return Graph()
