"""Ingot as an execution provider of ONNX Runtime."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot.onnxruntime
import numpy as np
import onnx
import onnxruntime
import pytest

from support.block_weight_cases import DEPTH, n_bit_product
from support.bodies import branch
from support.targets import CPU, onnx_runtime

PROVIDER = "IngotExecutionProvider"


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    if not Path(ingot._core.__file__).with_name("libingot-onnxruntime.so").exists():
        pytest.skip("the build had no headers of ONNX Runtime")
    ingot.onnxruntime.register()
    monkeypatch.chdir(tmp_path)


def session_for(model, entries=None, tensors_on="cpu", **options):
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling = True
    for key, value in (entries or {}).items():
        settings.add_session_config_entry(key, value)
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    device = devices[-1 if tensors_on == "cpu" else 0]
    settings.add_provider_for_devices([device], {"opt_level": "0", **options})
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, settings, enable_fallback=False)


def run(session, feed):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def checked_steps(session, model, feed, target=CPU):
    """Compares one run with ONNX Runtime alone, and returns who ran what."""
    target.compare(run(session, feed), onnx_runtime(model)(feed))
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["args"] for event in events if event["cat"] == "Node"]
    return ["ingot" if step["provider"] == PROVIDER else step["op_name"] for step in steps]


def network(g):
    x = g.Relu(g.Conv(g.input("n", 3, 8, 8, name="x"), g.weights(4, 3, 3, 3), name="first"))
    x = x + g.Softmax(x, axis=1, name="middle")
    return g.model(y=g.Flatten(x) @ g.weights(144, 5), count=g.NonZero(g.Greater(x, 99.0)))


def test_a_whole_model_is_one_engine_that_threads_share(exact_target, g):
    model = network(g)
    session = session_for(model, tensors_on=exact_target.device)
    assert checked_steps(session, model, g.feed(n=2), exact_target) == ["ingot"]
    feeds = [g.feed(n=1 + i % 3) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for feed, actual in zip(feeds, pool.map(lambda f: run(session, f), feeds), strict=True):
            exact_target.compare(actual, onnx_runtime(model)(feed))


@pytest.mark.gpu
@pytest.mark.parametrize(("tensors_on", "device"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_the_engine_may_be_on_another_device_than_the_tensors(g, tensors_on, device):
    model = network(g)
    session = session_for(model, tensors_on=tensors_on, device=device)
    assert checked_steps(session, model, g.feed(n=2)) == ["ingot"]


@pytest.mark.gpu
def test_a_node_that_is_left_gets_its_tensors_from_the_gpu(g):
    model = network(g)
    session = session_for(model, tensors_on="cuda", leave_nodes="middle")
    steps = checked_steps(session, model, g.feed(n=2))
    assert "Softmax" in steps and "ingot" in steps


@pytest.mark.gpu
def test_bound_tensors_stay_on_the_gpu(g):
    torch = pytest.importorskip("torch")
    session = session_for(g.model(y=g.input("n", name="x") * 2.0), tensors_on="cuda")
    x = torch.arange(1000.0, device="cuda")
    y, binding = torch.zeros_like(x), session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data_ptr())
    session.run_with_iobinding(binding)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        session.run_with_iobinding(binding)
    work = [event.name for event in profile.events()]
    assert "pointwise" in work and not any("HtoD" in name or "DtoH" in name for name in work)
    assert torch.equal(y, 2 * x)


def test_it_can_be_asked_for_by_name(g):
    model = network(g)
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling = True
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), settings, providers=[(PROVIDER, {"opt_level": "0"})]
    )
    assert checked_steps(session, model, g.feed()) == ["ingot"]


@pytest.mark.parametrize(
    "option", [{"leave_operators": "Tanh, Softmax"}, {"leave_nodes": "middle"}]
)
def test_nodes_can_be_left_to_the_host(g, option):
    model = network(g)
    steps = checked_steps(session_for(model, **option), model, g.feed())
    assert steps == ["ingot", "Softmax", "ingot"]


def test_the_host_keeps_strings_and_unknown_operators_with_a_warning(g, capfd):
    x = g.Exp(g.input(2, 3, name="x"))
    scaled = g.Binarizer(x, threshold=1.0, domain="ai.onnx.ml")
    as_text = g.Cast(g.cast(scaled * 100.0, np.int64), to=onnx.TensorProto.STRING)
    model = g.model(y=g.Sqrt(g.cast(as_text, np.float32)))
    steps = checked_steps(session_for(model), model, g.feed())
    assert steps == ["ingot", "Binarizer", "ingot", "Cast", "Cast", "ingot"]
    assert "does not have the operator ai.onnx.ml.Binarizer" in capfd.readouterr().err


def test_the_default_attributes_that_the_host_fills_in_are_understood(g):
    x = n_bit_product(g, g.input(1, 3, DEPTH, name="x"))
    q = g.Slice(x, [0], [16], [2])
    lengths = np.int32([2]), np.array(3, np.int32)
    heads = {"num_heads": 1, "kv_num_heads": 1, "domain": "com.microsoft"}
    y, _, _ = g.GroupQueryAttention(q, q, q, None, None, *lengths, outputs=3, **heads)
    model = g.model(y=y)
    assert checked_steps(session_for(model), model, g.feed()) == ["ingot"]


def test_branches_and_their_outer_weights_go_into_the_engine(g):
    x, weights = g.input(2, 4, name="x"), g.weights(4, 4)
    is_large = g.Greater(g.ReduceSum(x, keepdims=0), 0.0)
    model = g.model(y=g.Relu(branch(g, is_large, lambda: x @ weights, lambda: g.Neg(x))))
    for sign in (1, -1):
        feed = {"x": np.full((2, 4), sign, np.float32)}
        assert checked_steps(session_for(model), model, feed) == ["ingot"]


@pytest.mark.parametrize("embeds", ["0", "1"])
def test_a_saved_model_holds_its_engines(g, tmp_path, embeds):
    model, saved = network(g), tmp_path / "saved.onnx"
    entries = {"enable": "1", "file_path": str(saved), "embed_mode": embeds}
    entries = {f"ep.context_{key}": value for key, value in entries.items()}
    session_for(model, entries, leave_nodes="middle")
    kinds = [node.op_type for node in onnx.load(saved).graph.node]
    assert sorted(kinds) == ["EPContext", "EPContext", "Softmax"]
    assert len(list(tmp_path.glob("*.engine"))) == (0 if embeds == "1" else 2)
    session = session_for(saved, leave_nodes="middle")
    assert checked_steps(session, model, g.feed()) == ["ingot", "Softmax", "ingot"]
    for engine in tmp_path.glob("*.engine"):
        engine.write_bytes(engine.read_bytes()[:-1])
        with pytest.raises(Exception, match="cut short"):
            session_for(saved)


def test_errors_name_their_cause(g):
    model = g.model(y=g.Gather(g.weights(4), g.input(2, dtype=np.int64, name="i")))
    with pytest.raises(Exception, match="precison"):
        session_for(model, precison="fp16")
    session = session_for(model)
    with pytest.raises(Exception, match="out of range"):
        run(session, {"i": np.int64([0, 9])})
    assert run(session, {"i": np.int64([0, 1])})["y"].shape == (2,)
