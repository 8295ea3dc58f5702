"""`torch.compile(module, backend="ingot")`."""

import pytest

torch = pytest.importorskip("torch")

from ingot._dynamo.frozen_graph import FrozenGraph  # noqa: E402


@pytest.fixture
def runs(monkeypatch):
    """The engine of each run."""
    torch.compiler.reset()
    torch.manual_seed(0)
    engines, run = [], FrozenGraph.__call__

    def counted(engine, values):
        results = run(engine, values)
        engines.extend([] if results is None else [engine])
        return results

    monkeypatch.setattr(FrozenGraph, "__call__", counted)
    with torch.no_grad():
        yield engines


def compiled(module, **settings):
    return torch.compile(module, backend="ingot", options={"opt_level": 0}, **settings)


def small_network(device="cpu"):
    layers = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.GELU()
    return torch.nn.Sequential(*layers).eval().to(device)


def test_dynamic_sizes_and_a_graph_break(exact_target, runs):
    class Broken(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = small_network(exact_target.device)

        def forward(self, x):
            y, rows = self.network(x), x.shape[0] * 2
            torch._dynamo.graph_break()
            return {"y": y.reshape(rows, 4).softmax(1), "rows": rows}

    module = Broken()
    fast = compiled(module, dynamic=True)
    for rows in (3, 5, 17):
        x = torch.randn(rows, 8, device=exact_target.device)
        runs.clear()
        torch.testing.assert_close(fast(x), module(x))
    assert len(runs) == len(set(runs)) == 2, "both graphs ran on Ingot, and neither was built again"


def test_changed_weights_are_never_stale(exact_target, runs, caplog):
    module = small_network(exact_target.device)
    x = torch.randn(4, 8, device=exact_target.device)
    fast = compiled(module)
    changes = [
        lambda: None,
        lambda: module[0].weight[5, 2].add_(1),
        lambda: module[0].weight.data.mul_(2),
        lambda: module[1].running_mean.add_(1),
    ]
    for change in changes:
        change()
        torch.testing.assert_close(fast(x), module(x))
    assert len(set(runs)) == len(changes)
    assert caplog.text.count("weights have changed") == len(changes) - 1


@pytest.mark.gpu
def test_a_call_follows_the_callers_stream_and_reports_a_bad_index(runs):
    module = torch.nn.Embedding(10, 8, device="cuda")
    fast, tokens = compiled(module), torch.zeros(5, dtype=torch.int64, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for token in range(4):
            torch.cuda._sleep(20_000_000)  # The run would overtake the fill if it did not wait.
            tokens.fill_(token)
            torch.testing.assert_close(fast(tokens), module(tokens))
        with pytest.raises(Exception, match="it is 13, but the axis has size 10"):
            fast(tokens + 10)
        torch.testing.assert_close(fast(tokens), module(tokens))


@pytest.mark.gpu
def test_a_call_returns_before_the_layers_after_its_last_lookup_have_run(runs):
    layers = [torch.nn.Linear(2048, 2048), torch.nn.Tanh()] * 8
    module = torch.nn.Sequential(torch.nn.Embedding(10, 2048), *layers).cuda()
    fast, tokens = compiled(module), torch.arange(32768, device="cuda") % 10
    expected = module(tokens)
    results = [fast(tokens.roll(shift)).roll(-shift, 0) for shift in range(4)]
    torch.cuda.synchronize()
    results.append(fast(tokens))
    assert not torch.cuda.current_stream().query()
    with pytest.raises(Exception, match="it is 10, but the axis has size 10"):
        fast(tokens + 1)
    for result in results:
        torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)


def test_modules_of_one_class_keep_their_own_weights(runs):
    modules, x = [small_network(), small_network()], torch.randn(4, 8)
    pairs = [(compiled(module), module) for module in modules]
    for fast, module in pairs * 2:
        torch.testing.assert_close(fast(x), module(x))
    assert len(set(runs)) == 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.add_(1).sin(), "in place"),
        (lambda x: (x.t(), x.sin()), "a view of an input"),
        (lambda x: x + torch.rand_like(x), "random numbers"),
        (lambda x: torch.linalg.qr(x).R.abs(), "cannot export"),
    ],
)
def test_what_an_engine_cannot_do_stays_in_pytorch(runs, caplog, function, reason):
    fast, ours, theirs = compiled(function), torch.eye(3), torch.eye(3)
    for seed in range(2):
        torch.manual_seed(seed)
        actual = fast(ours)
        torch.manual_seed(seed)
        torch.testing.assert_close((actual, ours), (function(theirs), theirs))
    assert runs == []
    assert caplog.text.count("stays in PyTorch") == 1
    assert reason in caplog.text


def test_training_stays_in_pytorch(runs, caplog):
    module = small_network()
    with torch.enable_grad():
        compiled(module)(torch.randn(4, 8)).sum().backward()
    assert module[0].weight.grad.abs().sum() > 0
    assert "needs gradients" in caplog.text


def test_wrong_options_are_errors(runs):
    for options, message in [({"precison": "fp16"}, "no option"), ({"precision": "fp7"}, "fp7")]:
        torch.compiler.reset()
        with pytest.raises(Exception, match=message):
            torch.compile(small_network(), backend="ingot", options=options)(torch.randn(4, 8))
