"""Transcribes a recording with Whisper.

pip install "optimum[onnx]" soundfile soxr
optimum-cli export onnx --model openai/whisper-tiny whisper-tiny
python transcribe.py whisper-tiny recording.wav
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import ingot
import numpy as np
import soundfile
import soxr
import transformers


class Whisper:
    def __init__(self, folder: Path, **build_options: Any) -> None:
        self.processor = transformers.WhisperProcessor.from_pretrained(folder)
        self.config = transformers.GenerationConfig.from_pretrained(folder)
        features = self.processor.feature_extractor
        window = {"input_features": (1, features.feature_size, features.nb_max_frames)}
        self.encoder = ingot.build(folder / "encoder_model.onnx", shapes=window, **build_options)
        decoder = ingot.build(folder / "decoder_model_merged.onnx", **build_options)
        self.generator = ingot.Generator(decoder, self.config.max_length)
        self.vocabulary = range(len(self.processor.tokenizer))

    def read(self, recording: Path) -> np.ndarray:
        samples, rate = soundfile.read(recording, dtype="float32", always_2d=True)
        wanted_rate = self.processor.feature_extractor.sampling_rate
        return np.asarray(soxr.resample(samples.mean(axis=1), rate, wanted_rate))

    def transcribe(self, samples: np.ndarray) -> str:
        """Whisper hears 30 seconds at a time, so a word at such a border may be lost."""
        step = self.processor.feature_extractor.n_samples
        windows = (samples[start : start + step] for start in range(0, len(samples), step))
        return "".join(map(self.transcribe_window, windows)).strip()

    def transcribe_window(self, samples: np.ndarray) -> str:
        features = self.processor.feature_extractor
        spectrogram = features(samples, sampling_rate=features.sampling_rate, return_tensors="np")
        self.generator.reset({"encoder_hidden_states": self.encoder(spectrogram.input_features)})
        prompt = [self.config.decoder_start_token_id]
        if self.config.is_multilingual:
            # The model's first token names the language.
            others = set(self.vocabulary) - set(self.config.lang_to_id.values())
            next(self.generator.generate(prompt, 1, banned_tokens=others))
            prompt = [self.config.task_to_id["transcribe"]]
        prompt.append(self.config.no_timestamps_token_id)
        banned = self.config.suppress_tokens
        banned_first = banned + self.config.begin_suppress_tokens
        tokens = list(self.generator.generate(prompt, 1, banned_tokens=banned_first))
        tokens += self.generator.generate(
            [], self.config.max_length, stop_tokens=[self.config.eos_token_id], banned_tokens=banned
        )
        return str(self.processor.tokenizer.decode(tokens, skip_special_tokens=True))


def main() -> int:
    parser = argparse.ArgumentParser(description="Transcribes a recording with Whisper.")
    parser.add_argument("folder", type=Path, help="what optimum exported")
    parser.add_argument("recording", type=Path, help="WAV, FLAC, Ogg or MP3")
    args = parser.parse_args()
    try:
        whisper = Whisper(args.folder)
        print(whisper.transcribe(whisper.read(args.recording)))
    except (ingot.Error, OSError, soundfile.SoundFileError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
