"""Text generation on a GPU with a seeded Llama, in FP16 and with 4-bit weights.

Ingot's time is that between the tokens which `Generator` gives to Python. The peer is torch.compile
in FP16, with a cache of fixed length, as a CUDA graph whose tokens never leave the GPU. The floor
is the time to read the weights and the cache once, at the speed of a large copy.
"""

import argparse
import functools
import sys
import tempfile
import time
from pathlib import Path

import ingot
import torch

from bench.harness import common, contest
from bench.harness.cuda_graphs import GraphTimer
from bench.models import llama

NEW_TOKENS = 64
ROUNDS = 5
PEER = "torch.compile"
FORMATS = {"FP16": False, "4 bits": True}
# How far below the likeliest token's logit a chosen one's may lie. Logits have an RMS of 1.
MOST_LOGIT_GAP = 0.05
# Of FP16's floor over Ingot's time, by format and by the tokens in the cache.
TARGETS = {("FP16", 128): 0.75, ("FP16", 4096): 0.69, ("4 bits", 128): 1.32}


def prompt_of(model: llama.Llama, length: int) -> list[int]:
    random = torch.Generator().manual_seed(length)
    return torch.randint(model.shape.words, (length,), generator=random).tolist()


def build_generator(model: llama.Llama, has_4_bits: bool, opt_level: int) -> ingot.Generator:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        llama.export(model, path, has_4_bits)
        engine = ingot.build(path, "cuda", "fp16", opt_level=opt_level)
    return ingot.Generator(engine, llama.MOST_POSITIONS)


def check_tokens(model: llama.Llama, generator: ingot.Generator, prompt: list[int]) -> None:
    """In FP16 a near tie may go either way, so PyTorch scores Ingot's own text."""
    generator.reset()
    tokens = list(generator.generate(prompt, NEW_TOKENS))
    device = model.embedding.device
    text = torch.tensor([prompt + tokens[:-1]], device=device)
    positions = torch.arange(text.shape[1], device=device)
    logits = model(text, positions, model.empty_cache(len(positions)), NEW_TOKENS)[0].float()
    gap = float((logits.amax(-1) - logits[range(NEW_TOKENS), tokens]).max())
    if not gap <= MOST_LOGIT_GAP:
        raise ValueError(f"a token's logit is {gap:.3f} below the likeliest one's")


def time_tokens(generator: ingot.Generator, prompt: list[int]) -> list[float]:
    generator.reset()
    times = [time.perf_counter() for _ in generator.generate(prompt, NEW_TOKENS + 1)]
    return [1e3 * (times[-1] - times[0]) / NEW_TOKENS]


def time_prefill(generator: ingot.Generator, prompt: list[int]) -> list[float]:
    generator.reset()
    start = time.perf_counter()
    list(generator.generate(prompt, 1))
    return [1e3 * (time.perf_counter() - start)]


def capture_peer(model: llama.Llama, length: int, timer: GraphTimer) -> functools.partial[float]:
    cache = model.empty_cache(length + NEW_TOKENS)
    token = torch.zeros(1, 1, dtype=torch.int64, device="cuda")
    position = torch.tensor([length], device="cuda")

    @torch.compile(dynamic=False, fullgraph=True)
    def step() -> None:
        token.copy_(model(token, position, cache).argmax(-1))

    timer.warm_up(step)
    return functools.partial(timer.time_replays, timer.capture(step, ())[0], NEW_TOKENS)


def bytes_per_ms(timer: GraphTimer) -> float:
    source = torch.ones(1 << 30, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    torch.cuda.synchronize()
    times = [timer.time_replays(lambda: target.copy_(source), 5) for _ in range(ROUNDS)]
    return 2 * source.nbytes / min(times)


def bytes_per_token(model: llama.Llama, has_4_bits: bool, length: int) -> int:
    layers = [module for module in model.modules() if isinstance(module, llama.Linear)]
    weights = sum(
        layer.packed_codes.nbytes + layer.scales.nbytes if has_4_bits else layer.weight.nbytes
        for layer in layers
    )
    return weights + 4 * length * model.shape.layers * model.shape.key_heads * model.shape.head_size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=llama.SHAPES, default="1b")
    parser.add_argument("--lengths", type=common.positive, nargs="+", default=[128, 4096])
    parser.add_argument("--no-compile", action="store_true", help="leave the peer out")
    parser.add_argument("--opt-level", type=int, choices=[0, 1, 2], default=1)
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    model, timer = llama.Llama(llama.SHAPES[args.shape], "cuda"), GraphTimer()
    with common.private_cache():
        generators = {
            name: build_generator(model, bits, args.opt_level) for name, bits in FORMATS.items()
        }
    bandwidth = bytes_per_ms(timer)
    rows, ratios = [], {}
    for length in args.lengths:
        prompt = prompt_of(model, length)
        decoding, prefill = contest.Result("decoding", 1), contest.Result("prefill", 1)
        for generator in generators.values():
            check_tokens(model, generator, prompt)
        blocks = {name: functools.partial(time_tokens, g, prompt) for name, g in generators.items()}
        if not args.no_compile:
            blocks[PEER] = functools.partial(
                lambda run: [run()], capture_peer(model, length, timer)
            )
        contest.alternate(decoding, blocks, ROUNDS)
        blocks = {
            name: functools.partial(time_prefill, g, prompt) for name, g in generators.items()
        }
        contest.alternate(prefill, blocks, ROUNDS)
        for name, has_4_bits in FORMATS.items():
            floor = bytes_per_token(model, has_4_bits, length) / bandwidth
            cells = [f"{floor:.3f}", decoding.cell(name), decoding.cell(PEER), prefill.cell(name)]
            rows.append([name, str(length), *cells])
            floor_in_fp16 = bytes_per_token(model, False, length) / bandwidth
            ratios[name, length] = floor_in_fp16 / decoding.ms[name]
    print(f"Llama {args.shape} on an {torch.cuda.get_device_name()}, in ms.\n")
    header = ["Weights", "Cached", "Floor", "Ingot, a token", PEER, "Ingot, the prompt"]
    print(common.markdown_table(header, rows))
    verdicts = [
        contest.meets(
            f"{name} with {length} cached, against FP16's floor", ratios[name, length], target
        )
        for (name, length), target in TARGETS.items()
        if args.shape == "1b" and length in args.lengths
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
