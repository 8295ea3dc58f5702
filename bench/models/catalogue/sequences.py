"""More networks for text, sound and other sequences, and for tables and graphs."""

from torch import nn

from bench.models import networks
from bench.models.catalogue.architecture import Architecture, Input
from bench.models.catalogue.libraries import (
    ONE_LAYER_EACH,
    TARGET_TOKENS,
    decoder,
    from_transformers,
    speech_encoder,
    text_encoder,
    translator,
)
from bench.models.catalogue.named import WHISPER_SMALL, first_output

BASE = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
SMALL_DECODER = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
BART_BASE = {**WHISPER_SMALL, "encoder_layers": 6, "decoder_layers": 6}

TEXT = [
    text_encoder("bert", "BertModel", 32, 128, exporter="dynamo"),
    text_encoder("albert", "AlbertModel", 16, 256, settings=BASE),
    text_encoder("mpnet", "MPNetModel", 16, 384),
    text_encoder("convbert", "ConvBertModel", 16, 256, settings={"num_hidden_layers": 6}),
    text_encoder("roformer", "RoFormerModel", 16, 256, settings={"num_hidden_layers": 6}),
    text_encoder("clip_text", "CLIPTextModel", 64, 77),
    decoder("gpt2", "GPT2Model", 1024, {"num_hidden_layers": 12}),
    decoder("gpt_neox", "GPTNeoXModel", 2048, SMALL_DECODER),
    decoder("bloom", "BloomModel", 1024, {"hidden_size": 1024, "n_head": 16}),
    decoder(
        "mistral",
        "MistralModel",
        4096,
        {**SMALL_DECODER, "num_key_value_heads": 4, "head_dim": 128, "sliding_window": 1024},
    ),
    decoder(
        "gemma2",
        "Gemma2Model",
        2048,
        {"num_hidden_layers": 2, "sliding_window": 1024, "attn_implementation": "eager"},
        shallow={},
        exporter="dynamo",
    ),
    decoder(
        "qwen3",
        "Qwen3Model",
        2048,
        {**SMALL_DECODER, "num_key_value_heads": 8, "head_dim": 128},
        exporter="dynamo",
    ),
    translator("bart", "BartModel", BART_BASE),
    translator("t5", "T5Model", {}, shallow={"num_layers": 1}, gain=0.5),
    Architecture(
        "transformer",
        nn.Transformer,
        {"source": Input((256, "batch", 512)), "target": Input((128, "batch", 512))},
        {"batch": 16},
        shallow={"num_encoder_layers": 1, "num_decoder_layers": 1},
        dynamic=(),
    ),
]

AUDIO = [
    speech_encoder("wavlm", "WavLMModel", settings={"num_hidden_layers": 6}, gain=1.2),
    speech_encoder(
        "conformer",
        "Wav2Vec2ConformerModel",
        settings={"num_hidden_layers": 4, "position_embeddings_type": "relative"},
    ),
    from_transformers(
        "audio_spectrogram_transformer",
        "ASTModel",
        {"input_values": Input(("batch", 1024, 128))},
        {"batch": 4},
    ),
    from_transformers(
        "whisper_decoder",
        "WhisperModel.decoder",
        {"input_ids": TARGET_TOKENS, "encoder_hidden_states": Input(("batch", 1500, 768))},
        {"batch": 4, "target": 64},
        settings={**WHISPER_SMALL, "encoder_layers": 1, "decoder_layers": 6, "use_cache": False},
        shallow=ONE_LAYER_EACH,
        dynamic=("batch", "target"),
        exporter="dynamo",
    ),
    from_transformers(
        "encodec_decoder",
        "EncodecModel.decoder",
        {"embeddings": Input(("batch", 128, "frames"))},
        {"batch": 4, "frames": 375},
        shallow={},
        small={"frames": 25},
        call=lambda network, embeddings: network(embeddings),
        dynamic=(),
    ),
    Architecture(
        "wavenet",
        networks.WaveNet,
        {"sound": Input(("batch", 1, "samples"))},
        {"batch": 4, "samples": 16000},
        {"layers": 20},
        shallow={"layers": 3},
        small={"samples": 2000},
        dynamic=("batch", "samples"),
    ),
    Architecture(
        "keyword_spotter",
        networks.KeywordSpotter,
        {"sound": Input(("batch", 16000))},
        {"batch": 64},
        exporter="dynamo",
        dynamic=(),
    ),
    Architecture(
        "gru",
        nn.GRU,
        {"features": Input(("length", "batch", 256))},
        {"batch": 32, "length": 100},
        {"input_size": 256, "hidden_size": 1024, "num_layers": 2},
        small={"length": 20},
        dynamic=("batch", "length"),
        call=first_output,
    ),
]

TABLES_AND_GRAPHS = [
    Architecture(
        "dlrm",
        networks.Dlrm,
        {"dense": Input(("batch", 13)), "sparse": Input(("batch", 26), "index", 20_000)},
        {"batch": 4096},
        {"tables": 26, "rows": 20_000},
        shallow={"tables": 4},
        small={"batch": 64},
    ),
    Architecture(
        "graph_network",
        networks.GraphNetwork,
        {"nodes": Input((10_000, 128)), "edges": Input((2, "edges"), "index", 10_000)},
        {"edges": 200_000},
        {"layers": 4},
        shallow={"layers": 1},
        small={"edges": 20_000},
        dynamic=("edges",),
        exporter="dynamo",
    ),
]

SEQUENCES = [*TEXT, *AUDIO, *TABLES_AND_GRAPHS]
