"""Arrays of PyTorch, CuPy and JAX go in and come out with no copy, and in stream order."""

import numpy as np
import pytest

from support.targets import Target

pytestmark = pytest.mark.gpu

SIZE = 1 << 22


@pytest.fixture
def engine(g):
    return Target("cuda", "fp32").build(g.model(y=g.input("n") * 2.0))


def test_pytorch_on_a_busy_stream(engine):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x, out = torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
        for value in range(1, 5):
            torch.cuda._sleep(20_000_000)  # The run would overtake the fill if it did not wait.
            x.fill_(value)
            y = engine.run({"x": x})["y"]
            assert torch.from_dlpack(y).data_ptr() == torch.from_dlpack(y).data_ptr()
            assert bool((torch.from_dlpack(y) == 2 * value).all())
            engine.run({"x": x[1:]}, out={"y": out[1:]})
            assert (out[0].item(), out[-1].item()) == (0, 2 * value)


def test_cupy_on_a_busy_stream(engine):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(SIZE, np.float32)
        for _ in range(200):
            x += 1
        y = engine.run({"x": x})["y"]
        first, second = cupy.from_dlpack(y), cupy.from_dlpack(y)
        assert first.data.ptr == second.data.ptr
        assert bool((first == 400).all())


def test_jax(engine, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    y = jnp.from_dlpack(engine.run({"x": jnp.ones(SIZE) + 2})["y"])
    assert (y.device.platform, float(y.min()), float(y.max())) == ("gpu", 6, 6)


def test_a_run_can_be_part_of_the_callers_graph(engine):
    torch = pytest.importorskip("torch")
    x, y = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    context, stream, graph = engine.create_context(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    context.set_inputs({"x": x})
    context.set_outputs({"y": y})
    context.enqueue()
    context.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        context.enqueue(stream.cuda_stream)
    x.fill_(4)
    graph.replay()
    assert bool((y == 8).all())


@pytest.mark.parametrize("step", [64, 65], ids=["aligned", "mostly unaligned"])
def test_queued_runs_keep_their_own_addresses(engine, step):
    torch = pytest.importorskip("torch")
    runs, length = 40, 61
    x = torch.arange(runs * step, dtype=torch.float32, device="cuda").view(runs, step)
    y = torch.zeros_like(x)
    context, stream = engine.create_context(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for run in range(runs):
            torch.cuda._sleep(2_000_000)  # The next run is enqueued before this one starts.
            context.set_inputs({"x": x[run, :length]})
            context.set_outputs({"y": y[run, :length]})
            context.enqueue(stream.cuda_stream)
    context.synchronize()
    assert torch.equal(y[:, :length], 2 * x[:, :length])
    assert not y[:, length:].any()


def test_host_and_device_buffers_take_turns(engine):
    torch = pytest.importorskip("torch")
    context = engine.create_context()
    x = torch.arange(24 * 64, dtype=torch.float32).view(24, 64)
    inputs = [x.numpy(), x.cuda()]
    outputs = [np.zeros((24, 64), np.float32), torch.zeros(24, 64, device="cuda")]
    for run in range(24):
        room = outputs[run // 2 % 2][run]
        context.run({"x": inputs[run % 2][run]}, out={"y": room})
        assert room.tolist() == (2 * x[run]).tolist()
