"""Whisper from audio to text in FP32, beside optimum on ONNX Runtime and CTranslate2.

optimum needs an older transformers than the other benchmarks do, so give this script an
environment of its own, with optimum[onnxruntime], ctranslate2, soundfile and soxr.
"""

import argparse
import functools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq

from bench.harness import common, contest
from examples.transcribe.transcribe import Whisper

TARGET = 1.3

Transcribe = Callable[[np.ndarray], str]


def exported(name: str, zoo: Path) -> Path:
    folder = zoo / name
    if not (folder / "decoder_model_merged.onnx").exists():
        task = "automatic-speech-recognition-with-past"
        main_export(f"openai/{name}", folder, task=task, do_validation=False)
    return folder


def with_optimum(whisper: Whisper, folder: Path, threads: int) -> Transcribe:
    # PyTorch only picks the tokens here, and more threads would fight with ONNX Runtime's.
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, session_options=options)

    def transcribe(samples: np.ndarray) -> str:
        features = whisper.processor(samples, sampling_rate=16000, return_tensors="pt")
        # With the language given, it does not run the encoder a second time to find that.
        tokens = model.generate(features.input_features, language="en", task="transcribe")
        return str(whisper.processor.decode(tokens[0], skip_special_tokens=True)).strip()

    return transcribe


def with_ctranslate2(whisper: Whisper, folder: Path, threads: int) -> Transcribe:
    import ctranslate2

    converted = folder / "ctranslate2"
    if not converted.exists():
        ctranslate2.converters.TransformersConverter(f"openai/{folder.name}").convert(converted)
    model = ctranslate2.models.Whisper(
        str(converted), compute_type="float32", intra_threads=threads
    )
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

    def transcribe(samples: np.ndarray) -> str:
        features = whisper.processor(samples, sampling_rate=16000, return_tensors="np")
        stored = ctranslate2.StorageView.from_array(features.input_features)
        tokens = model.generate(stored, [prompt], beam_size=1)[0].sequences_ids[0]
        return str(whisper.processor.decode(tokens, skip_special_tokens=True)).strip()

    return transcribe


def time_once(transcribe: Transcribe, samples: np.ndarray) -> list[float]:
    contest.wait_until_idle()
    return contest.time_runs(lambda: transcribe(samples), 0, at_least=1)


def race(folder: Path, recording: Path, threads: int, rounds: int) -> bool:
    with common.private_cache():
        whisper = Whisper(folder, device="cpu", threads=threads)
    samples = whisper.read(recording)[: whisper.processor.feature_extractor.n_samples]
    result = contest.Result(folder.name, 1)
    runtimes = {"Ingot": whisper.transcribe, "optimum": with_optimum(whisper, folder, threads)}
    with result.attempt("CTranslate2"):
        runtimes["CTranslate2"] = with_ctranslate2(whisper, folder, threads)
    texts = {name: transcribe(samples) for name, transcribe in runtimes.items()}
    if texts["Ingot"] != texts["optimum"]:
        common.log(f"the words differ: {texts}")
        return False
    blocks = {name: functools.partial(time_once, run, samples) for name, run in runtimes.items()}
    contest.alternate(result, blocks, rounds)
    print(result)
    return contest.meets("Ingot vs optimum", result.ratio("Ingot", ["optimum"]), TARGET)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="English speech; 30 seconds are used")
    parser.add_argument("--models", nargs="+", default=["whisper-tiny", "whisper-small"])
    parser.add_argument("--threads", type=common.positive, default=common.cores())
    parser.add_argument("--rounds", type=common.positive, default=5)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    verdicts = [
        race(exported(name, args.zoo), args.recording, args.threads, args.rounds)
        for name in args.models
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
