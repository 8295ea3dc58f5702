"""Text generation with SmolLM2-135M in 4 bits, beside onnxruntime-genai and llama.cpp.

Each runtime has a process of its own, and they take turns. llama.cpp is timed by its llama-bench,
which leaves sampling out, and is skipped unless that is on the PATH. Build it for your processor:
conda-forge's build uses no AVX2, and is several times slower.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from bench.harness import common, contest
from bench.models import smollm

LENGTHS = (32, 1000)
NEW_TOKENS = 64
DECODE_TARGET = 1.2
PREFILL_TARGET = 1.3
SPARE_BYTES = 100e6

Generate = Callable[[list[int]], Iterator[int]]


@dataclass
class Timing:
    """Speeds are in tokens a second."""

    prefill: float
    decode: float
    first_token: int | None = None
    resident_bytes: int | None = None


def with_ingot(folder: Path, threads: int) -> Generate:
    import ingot

    generator = ingot.Generator(ingot.load(folder / "model.engine", "cpu", threads=threads))

    def generate(prompt: list[int]) -> Iterator[int]:
        generator.reset()
        yield from generator.generate(prompt, NEW_TOKENS + 1)

    return generate


def with_ingot_run(folder: Path, threads: int) -> Generate:
    import ingot

    return passing_the_cache(
        folder, ingot.load(folder / "model.engine", "cpu", threads=threads).run
    )


def with_onnxruntime(folder: Path, threads: int) -> Generate:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [output.name for output in session.get_outputs()]
    return passing_the_cache(
        folder, lambda feed: dict(zip(names, session.run(None, feed), strict=True))
    )


def passing_the_cache(folder: Path, run: Callable[[common.Arrays], common.Arrays]) -> Generate:
    def generate(prompt: list[int]) -> Iterator[int]:
        cache, tokens = smollm.empty_cache(folder), prompt
        for length in range(len(prompt), len(prompt) + NEW_TOKENS + 1):
            mask = np.ones((1, length), np.int64)
            outputs = run({"input_ids": np.array([tokens]), "attention_mask": mask, **cache})
            tokens = [int(outputs["logits"][0, -1].argmax())]
            cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
            yield tokens[0]

    return generate


def with_genai(folder: Path, threads: int) -> Generate:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    model = genai.Model(config)

    def generate(prompt: list[int]) -> Iterator[int]:
        length = len(prompt) + NEW_TOKENS + 1
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(do_sample=False, min_length=length, max_length=length)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        for _ in range(NEW_TOKENS + 1):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


def time_in_python(
    load: Callable[[Path, int], Generate], folder: Path, threads: int, prompt: list[int]
) -> Timing:
    before = psutil.Process().memory_info().rss
    generate = load(folder, threads)
    list(generate(prompt))
    start = time.perf_counter()
    tokens = generate(prompt)
    first = next(tokens)
    middle = time.perf_counter()
    resident = psutil.Process().memory_info().rss - before
    count = len(list(tokens))
    end = time.perf_counter()
    return Timing(len(prompt) / (middle - start), count / (end - middle), first, resident)


def time_llama_cpp(folder: Path, threads: int, length: int) -> Timing:
    def best_speed(*flags: object) -> float:
        model = smollm.as_gguf(folder / "model.gguf")
        shared = ["-m", model, "-t", threads, "-fa", "0,1", "-r", 1, "-o", "json"]
        command = ["llama-bench", *map(str, [*shared, *flags])]
        rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return max(float(row["avg_ts"]) for row in rows)

    return Timing(
        best_speed("-p", length, "-n", 0), best_speed("-p", 0, "-n", NEW_TOKENS, "-d", length)
    )


RUNTIMES = {
    "Ingot": with_ingot,
    "onnxruntime-genai": with_genai,
    "Ingot, engine.run": with_ingot_run,
    "ONNX Runtime, session.run": with_onnxruntime,
}


def race(folder: Path, threads: int, prompt: list[int], rounds: int) -> dict[str, Timing]:
    """The medians over the rounds."""
    timings: dict[str, list[Timing]] = {}
    for _ in range(rounds):
        tasks = [(load, folder, threads, prompt) for load in RUNTIMES.values()]
        for name, done in zip(RUNTIMES, common.run_isolated(time_in_python, tasks, 1), strict=True):
            timings.setdefault(name, []).append(done.result())
        if shutil.which("llama-bench"):
            timings.setdefault("llama.cpp", []).append(time_llama_cpp(folder, threads, len(prompt)))
    return {
        name: Timing(
            statistics.median(run.prefill for run in runs),
            statistics.median(run.decode for run in runs),
            runs[0].first_token,
            runs[0].resident_bytes,
        )
        for name, runs in timings.items()
    }


def report(timings: dict[str, Timing], length: int, allowed_bytes: float) -> bool:
    rows = [
        [name, f"{each.prefill:.0f}", f"{each.decode:.0f}"]
        + ([f"{each.resident_bytes / 1e6:.0f}"] if each.resident_bytes else [])
        for name, each in timings.items()
    ]
    print(common.markdown_table(["Runtime", "Prefill, tokens/s", "Decode", "Resident, MB"], rows))
    if "llama.cpp" not in timings:
        print("- llama.cpp: skipped, as llama-bench is not on the PATH")
    ours = timings["Ingot"]
    peers = [timings[name] for name in ("onnxruntime-genai", "llama.cpp") if name in timings]
    run_ratio = timings["Ingot, engine.run"].decode / timings["ONNX Runtime, session.run"].decode
    checks = [
        ("Prefill", ours.prefill / max(peer.prefill for peer in peers), PREFILL_TARGET),
        ("Decoding", ours.decode / max(peer.decode for peer in peers), DECODE_TARGET),
        ("Allowed memory to resident", allowed_bytes / (ours.resident_bytes or 1), 1.0),
    ]
    if length == LENGTHS[-1]:
        checks.append(("Decoding with the cache passed in and out", run_ratio, 1.0))
    verdicts = [contest.meets(*check) for check in checks]
    return all(verdicts)


def main() -> int:
    import ingot

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=common.positive, default=common.cores())
    parser.add_argument("--rounds", type=common.positive, default=3)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    folder = args.zoo / "smollm2-int4"
    with common.private_cache():
        engine = ingot.build(smollm.exported(folder, "int4"), "cpu", threads=args.threads)
        engine.save(folder / "model.engine")
    cache_row_bytes = sum(
        part.itemsize * part.shape[1] * part.shape[3]
        for part in smollm.empty_cache(folder).values()
    )
    print(f"{smollm.NAME}. {common.versions('onnxruntime', 'onnxruntime-genai')}.")
    is_met = True
    for length in LENGTHS:
        timings = race(folder, args.threads, smollm.reference_tokens(folder)[:length], args.rounds)
        # Each runtime rounds activations in its own way, so later tokens may part at a near tie.
        if len({timings[name].first_token for name in RUNTIMES}) > 1:
            common.log("the runtimes give different first tokens")
            return 1
        print(f"\nA prompt of {length} tokens, on {args.threads} threads:\n")
        file_bytes = (folder / "model.engine").stat().st_size
        is_met &= report(timings, length, file_bytes + length * cache_row_bytes + SPARE_BYTES)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
