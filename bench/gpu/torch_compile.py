"""torch.compile with the back end "ingot" against Inductor's reduce-overhead, in FP16.

A call is timed on the host, in a loop that waits for the GPU only at its end. "Ready" is the time
until the third call has finished, with empty caches; the contenders compile side by side.
"""

import argparse
import functools
import logging
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from bench.harness import campaign, checks, common, contest
from bench.harness.workers import Access, Link, Task
from bench.models import catalogue, zoo
from bench.models.catalogue.libraries import text_encoder

INGOT = "Ingot"
INDUCTOR = "Inductor"
SETTINGS: dict[str, dict[str, Any]] = {
    INGOT: {"backend": "ingot"},
    INDUCTOR: {"mode": "reduce-overhead"},
}
STEPS = 20
WARM_UP_CALLS = 3
BLOCK_SECONDS = 0.3

# Takes the function that compiles a module, and gives one that computes the result.
Program = Callable[[Callable[[Any], Any]], Callable[[], torch.Tensor]]


def encoder(form: Any) -> Program:
    entry = text_encoder("bert", "BertModel", 32, 128)
    model = entry.build(form).to("cuda", torch.float16)
    inputs = zoo.to_tensors(entry.sample_inputs(entry.sizes), "cuda")

    def program(compile_module: Callable[[Any], Any]) -> Callable[[], torch.Tensor]:
        module = compile_module(model)
        return lambda: module(*inputs)[0]

    return program


def pipeline(form: Any) -> Program:
    """Stable Diffusion 1.5 with guidance, from a prompt's embedding to the latent picture."""
    import diffusers

    unet = catalogue.BY_NAME["sd_unet"].build(form).get_submodule("network")
    unet.to("cuda", torch.float16, memory_format=torch.channels_last)
    random = torch.Generator().manual_seed(0)
    prompts = torch.randn(2, 1, 77, 768, generator=random).to("cuda", torch.float16)
    noise = torch.randn(1, 4, 64, 64, generator=random).to("cuda", torch.float16)

    def program(compile_module: Callable[[Any], Any]) -> Callable[[], torch.Tensor]:
        scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
        parts = dict.fromkeys(["vae", "text_encoder", "tokenizer", "safety_checker"])
        pipe = diffusers.StableDiffusionPipeline(
            **parts,
            unet=unet,
            scheduler=scheduler,
            feature_extractor=None,
            requires_safety_checker=False,
        )
        pipe.set_progress_bar_config(disable=True)
        pipe.unet = compile_module(unet)
        return lambda: (
            pipe(
                prompt_embeds=prompts[0],
                negative_prompt_embeds=prompts[1],
                latents=noise,
                height=512,
                width=512,
                num_inference_steps=STEPS,
                output_type="latent",
            ).images
        )

    return program


CASES = {"Stable Diffusion, 20 steps": pipeline, "BERT-base, batch 32": encoder}


def time_calls(call: Callable[[], object]) -> float:
    count, start = 0, time.perf_counter()
    while count < 2 or time.perf_counter() - start < BLOCK_SECONDS:
        call()
        count += 1
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start) / count


def refuse_fallback(record: logging.LogRecord) -> bool:
    if "stays in PyTorch" in record.getMessage():
        raise RuntimeError(record.getMessage())
    return True


def measure(case: str, who: str, form: str, scratch: Path, link: Link) -> tuple[float, float]:
    """Returns the seconds until it is ready, and the milliseconds for a call."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = str(scratch / case[:4])
    torch.set_grad_enabled(False)
    link.phase("making the model")
    program = CASES[case](form)
    expected = program(lambda module: module)().float().cpu().numpy()
    link.phase("compiling")
    logging.getLogger("ingot").addFilter(refuse_fallback)
    start = time.perf_counter()
    call = program(functools.partial(torch.compile, **SETTINGS[who]))
    for _ in range(WARM_UP_CALLS):
        result = call().float().cpu().numpy()
    ready = time.perf_counter() - start
    checks.Reference({"y": expected}, "fp16").require({"y": result})
    link.phase("timing")
    with link.turn(Access.ALONE):
        return ready, statistics.median(time_calls(call) for _ in range(3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    campaign.add_run_options(parser)
    parser.add_argument("--form", choices=["full", "shallow"], default="full")
    parser.set_defaults(device="cuda")
    args = parser.parse_args()
    run = campaign.Campaign(args, tunes=False)
    with campaign.scratch_folder() as scratch:
        tasks = [
            Task(f"{case}: {who}", functools.partial(measure, case, who, args.form, Path(scratch)))
            for case in CASES
            for who in SETTINGS
        ]
        outcomes = {outcome.name: outcome for outcome in run.run(tasks)}
    print(run, end="\n\n")
    rows = [
        [name, *([f"{x:.3g}" for x in outcome.value] if outcome.value else [outcome.problem or ""])]
        for name, outcome in sorted(outcomes.items())
    ]
    print(common.markdown_table(["", "Ready, s", "A call, ms"], rows))
    is_met = True
    for case in CASES:
        ours, theirs = (outcomes[f"{case}: {who}"].value for who in (INGOT, INDUCTOR))
        for i, what in enumerate(["ready", "a call"]):
            ratio = theirs[i] / ours[i] if ours and theirs else None
            is_met &= contest.meets(f"{case}, {what}", ratio, 1.0)
    for outcome in outcomes.values():
        if outcome.problem:
            print(f"\n{outcome.name}:\n{outcome.output[-2000:]}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
