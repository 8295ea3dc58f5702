"""SmolLM2-135M from Hugging Face, as onnxruntime-genai's builder exports it and as a GGUF file."""

import json
import pydoc_data.topics
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import tokenizers

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def downloaded() -> Path:
    patterns = ["*.json", "*.safetensors"]
    return Path(huggingface_hub.snapshot_download(NAME, allow_patterns=patterns))


def exported(folder: Path, precision: str) -> Path:
    path = folder / "model.onnx"
    if not path.exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        options = ["-i", str(downloaded()), "-o", str(folder), "-p", precision, "-e", "cpu"]
        subprocess.run([*builder, *options, "-c", str(folder / "cache")], check=True, stdout=2)
    return path


def tokens_of(folder: Path, text: str) -> list[int]:
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return list(tokenizer.encode(" ".join(text.split())).ids)


def reference_tokens(folder: Path) -> list[int]:
    """Python's language reference, which is real text that every installation has."""
    return tokens_of(folder, " ".join(pydoc_data.topics.topics.values()))


def empty_cache(folder: Path) -> dict[str, np.ndarray]:
    decoder = json.loads((folder / "genai_config.json").read_bytes())["model"]["decoder"]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    return {
        f"past_key_values.{layer}.{part}": empty
        for layer in range(decoder["num_hidden_layers"])
        for part in ("key", "value")
    }


def as_gguf(path: Path) -> Path:
    """All matrices are Q4_0: 4 bits in blocks of 32, as in the builder's export."""
    import gguf
    import safetensors.torch

    if path.exists():
        return path
    source = downloaded()
    config = json.loads((source / "config.json").read_bytes())
    vocabulary = json.loads((source / "tokenizer.json").read_bytes())["model"]
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary["vocab"], key=vocabulary["vocab"].get))
    writer.add_token_merges(vocabulary["merges"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.torch.load_file(source / "model.safetensors").items():
        weights = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring features, not the two halves of a head.
            by_half = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
            weights = np.swapaxes(by_half, 1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType["Q4_0" if weights.ndim == 2 else "F32"]
        stored_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(stored_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
