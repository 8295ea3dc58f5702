"""Large FP16 linear layers on a GPU: Ingot's own kernels against cuBLASLt, through PyTorch."""

import functools
import sys
from collections.abc import Callable

import ingot
import torch

from bench.harness import checks, common, contest

TARGET = 0.9
# Rows, depth and filters: BERT-base's four layers at batch 64, and two cubes.
SIZES = [
    (8192, 768, 2304),
    (8192, 768, 768),
    (8192, 768, 3072),
    (8192, 3072, 768),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
]
LARGEST_ERROR = 2e-3


def linear_layer(x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor) -> ingot.Context:
    network = ingot.Network()
    rows = network.add_input("x", "float16", tuple(x.shape))
    product = network.add(
        "MatMul", rows, network.add_constant(weights.T.contiguous().cpu().numpy())
    )
    network.add_output("y", network.add("Add", product, network.add_constant(bias.cpu().numpy())))
    context = ingot.build(network, "cuda", "fp16", vendor_kernels=False).create_context()
    context.set_inputs({"x": x})
    return context


def time_calls(run: Callable[[], object], count: int = 20) -> list[float]:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()
    start.record()
    for _ in range(count):
        run()
    end.record()
    end.synchronize()
    return [start.elapsed_time(end) / count]


def race(rows: int, depth: int, filters: int) -> float | None:
    x, weights, bias = (
        torch.randn(shape, device="cuda", dtype=torch.float16)
        for shape in [(rows, depth), (filters, depth), (filters,)]
    )
    weights /= depth**0.5
    context = linear_layer(x, weights, bias)
    ours = functools.partial(context.enqueue, stream=torch.cuda.current_stream().cuda_stream)
    theirs = functools.partial(torch.nn.functional.linear, x, weights, bias)
    ours()
    error = checks.relative_error(context.outputs()["y"], theirs().cpu().numpy())
    if not error <= LARGEST_ERROR:
        raise RuntimeError(f"the results differ by {error:.1e}")

    # A graph keeps Python's time out of the peer's, as it is out of Ingot's.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        theirs()
    result = contest.Result(f"{depth} to {filters}", rows)
    runs: dict[str, Callable[[], object]] = {"Ingot": ours, "cuBLASLt": graph.replay}
    blocks = {name: functools.partial(time_calls, run) for name, run in runs.items()}
    contest.alternate(result, blocks, rounds=7)
    ratio = result.ratio("Ingot", ["cuBLASLt"])
    print(f"{result}; {contest.format_ratio(ratio)}", flush=True)
    return ratio


def main() -> int:
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, median ms.")
    with common.private_cache(), torch.cuda.stream(torch.cuda.Stream()):
        ratios = [race(*sizes) for sizes in SIZES]
    return 0 if contest.meets("Worst", min(ratios, key=lambda r: r or 0.0), TARGET) else 1


if __name__ == "__main__":
    sys.exit(main())
