"""Greedy decoding with distilgpt2 on a GPU: each run has a new shape, and the cache stays there."""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import ingot
import torch

from bench.accuracy.published import add_source_options
from bench.harness import common, contest
from bench.models.published import GPT2_CACHE, Source, distilgpt2, gpt2_model

TARGET = 2.0
PROMPT = [464, 3797, 3332, 319, 262]


def with_ingot(engine: ingot.Engine, count: int) -> list[int]:
    cache: dict[str, Any] = {name: torch.zeros(1, 12, 0, 64, device="cuda") for name in GPT2_CACHE}
    ids, tokens = torch.tensor([PROMPT], device="cuda"), []
    for _ in range(count):
        outputs = engine.run({"ids": ids, **cache})
        cache = {name: outputs[f"new_{name}"] for name in GPT2_CACHE}
        ids = torch.from_dlpack(outputs["logits"])[:, -1:].argmax(-1)
        tokens.append(int(ids))
    return tokens


@torch.inference_mode()
def with_pytorch(model: Any, count: int) -> list[int]:
    ids, cache, tokens = torch.tensor([PROMPT], device="cuda"), None, []
    for _ in range(count):
        result = model(ids, past_key_values=cache, use_cache=True)
        cache, ids = result.past_key_values, result.logits[:, -1:].argmax(-1)
        tokens.append(int(ids))
    return tokens


def time_tokens(decode: Callable[[int], list[int]], count: int) -> list[float]:
    start = time.perf_counter()
    decode(count)
    return [1e3 * (time.perf_counter() - start) / count]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_source_options(parser)
    parser.add_argument("--tokens", type=common.positive, default=128)
    args = parser.parse_args()
    source = Source(args.folder, args.seeded)
    path, _ = distilgpt2(source)
    met = True
    for precision, dtype in [("fp32", torch.float32), ("fp16", torch.float16)]:
        model = gpt2_model(source).to("cuda", dtype)
        model.set_attn_implementation("sdpa")
        with common.private_cache():
            shapes = {"ids": [(1, 1), (1, 1), (1, 1024)]}
            engine = ingot.build(path, "cuda", precision, shapes)
        decoders = {
            "Ingot": functools.partial(with_ingot, engine),
            "PyTorch": functools.partial(with_pytorch, model),
        }
        # In FP16 a near tie may go either way, and all later tokens follow it.
        checked = args.tokens if precision == "fp32" else 4
        if decoders["Ingot"](checked) != decoders["PyTorch"](checked):
            common.log(f"{precision}: the two decode different tokens")
            return 1
        result = contest.Result(f"distilgpt2 in {precision}, ms a token", 1)
        blocks = {
            name: functools.partial(time_tokens, decode, args.tokens)
            for name, decode in decoders.items()
        }
        contest.alternate(result, blocks, rounds=3)
        print(result)
        met &= contest.meets("Ingot vs eager PyTorch", result.ratio("Ingot", ["PyTorch"]), TARGET)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
