"""The 22 networks that the project's speed targets name."""

from typing import Any

import torch
from torch import Tensor, nn

from bench.models import networks
from bench.models.catalogue.architecture import Architecture, Input
from bench.models.catalogue.libraries import (
    ONE_LAYER_EACH,
    TIMESTEP,
    decoder,
    from_diffusers,
    from_timm,
    from_torchvision,
    from_transformers,
    image_network,
    image_transformer,
    speech_encoder,
    text_encoder,
)

LATENT = Input(("batch", 4, "side", "side"))
VAE = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "layers_per_block": 2,
}
WHISPER_SMALL = {
    "d_model": 768,
    "encoder_attention_heads": 12,
    "decoder_attention_heads": 12,
    "encoder_ffn_dim": 3072,
    "decoder_ffn_dim": 3072,
}


def _make_swin(depths: list[int]) -> nn.Module:
    import torchvision

    return torchvision.models.SwinTransformer([4, 4], 96, depths, [3, 6, 12, 24], [7, 7])


def _call_flux(
    flux: nn.Module, latent: Tensor, text: Tensor, pooled: Tensor, time: Tensor, ids: Tensor
) -> Any:
    time = time.to(latent.dtype) / 1024  # Exact in FP16 too.
    ids = ids.to(torch.float32)
    text_ids, image_ids = ids[: text.shape[1]], ids[text.shape[1] :]
    return flux(latent, text, pooled, time, image_ids, text_ids).sample


def _affine_instance_norm(channels: int) -> nn.Module:
    return nn.InstanceNorm3d(channels, affine=True)


def first_output(network: nn.Module, *inputs: Tensor) -> Tensor:
    return network(*inputs)[0]


def segmentation(network: nn.Module, image: Tensor) -> Tensor:
    return network(image)["out"]


# Each of these leans on something that ResNet and BERT do not.
HARD = [
    Architecture(
        "unet3d",
        networks.UNet,
        {"volume": Input(("batch", 1, "side", "side", "side"))},
        {"batch": 1, "side": 96},
        {"rank": 3, "widths": (32, 64, 128, 256, 320), "norm": _affine_instance_norm},
        shallow={"widths": (32, 64, 128)},
        small={"side": 32},
    ),
    text_encoder(
        "deberta_v2",
        "DebertaV2Model",
        16,
        256,
        settings={
            "vocab_size": 32000,
            "hidden_size": 768,
            "intermediate_size": 3072,
            "num_attention_heads": 12,
            "num_hidden_layers": 12,
            "relative_attention": True,
            "position_buckets": 256,
            "pos_att_type": ["p2c", "c2p"],
            "share_att_key": True,
            "norm_rel_ebd": "layer_norm",
            "position_biased_input": False,
        },
    ),
    from_diffusers(
        "sd_vae_decoder",
        "AutoencoderKL.decoder",
        {"latent": LATENT},
        {"batch": 1, "side": 64},
        settings=VAE,
        shallow={"layers_per_block": 1},
        small={"side": 8},
    ),
    Architecture(
        "lstm",
        nn.LSTM,
        {"features": Input(("batch", "length", 512))},
        {"batch": 16, "length": 200},
        {
            "input_size": 512,
            "hidden_size": 512,
            "num_layers": 2,
            "bidirectional": True,
            "batch_first": True,
        },
        small={"length": 50},
        dynamic=("batch", "length"),
        call=first_output,
    ),
    from_diffusers(
        "sd_unet",
        "UNet2DConditionModel",
        {
            "sample": LATENT,
            "timestep": TIMESTEP,
            "encoder_hidden_states": Input(("batch", 77, 768)),
        },
        {"batch": 2, "side": 64},
        settings={"cross_attention_dim": 768},
        shallow={
            "layers_per_block": 1,
            "block_out_channels": (320, 640),
            "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
            "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
        },
        small={"side": 16},
        exporter="dynamo",
        dynamic=(),
        is_large=True,
    ),
    from_diffusers(
        "flux",
        "FluxTransformer2DModel",
        {
            "latent": Input(("batch", "patches", 64)),
            "text": Input(("batch", "words", 4096)),
            "pooled": Input(("batch", 768)),
            "timestep": TIMESTEP,
            "positions": Input(("tokens", 3), "index", 64),
        },
        {"batch": 1, "patches": 4096, "words": 256, "tokens": 4352},
        settings={"num_layers": 1, "num_single_layers": 2},
        shallow={"num_single_layers": 1},
        small={"patches": 48, "words": 16, "tokens": 64},
        call=_call_flux,
        exporter="dynamo",
        dynamic=(),
        is_large=True,
    ),
    image_network(
        "swin_t",
        _make_swin,
        64,
        settings={"depths": [2, 2, 6, 2]},
        shallow={"depths": [2, 2]},
        exporter="dynamo",
        dynamic=(),
    ),
    decoder(
        "llama",
        "LlamaModel",
        2048,
        {
            "hidden_size": 2048,
            "intermediate_size": 8192,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
        },
        exporter="dynamo",
    ),
    text_encoder(
        "modernbert",
        "ModernBertModel",
        4,
        2048,
        settings={"num_hidden_layers": 12},
        shallow={"num_hidden_layers": 2},
        small={"length": 256},
        exporter="dynamo",
    ),
]

ORDINARY = [
    from_transformers(
        "whisper_encoder",
        "WhisperModel.encoder",
        {"input_features": Input(("batch", 80, 3000))},
        {"batch": 4},
        settings={**WHISPER_SMALL, "encoder_layers": 12, "decoder_layers": 1},
        shallow=ONE_LAYER_EACH,
    ),
    image_network(
        "esrgan",
        networks.esrgan,
        1,
        128,
        settings={"groups": 23},
        shallow={"groups": 1},
        small={"side": 32},
        dynamic=("batch", "side"),
        is_large=True,
    ),
    image_transformer("dinov2_b", "Dinov2Model", 16, 224),
    image_transformer(
        "sam_encoder",
        "SamVisionModel",
        1,
        1024,
        shallow={"num_hidden_layers": 2, "global_attn_indexes": [1]},
        dynamic=(),
        is_large=True,
    ),
    text_encoder(
        "t5_encoder",
        "T5EncoderModel",
        8,
        512,
        settings={"d_model": 768, "d_ff": 3072, "num_heads": 12, "num_layers": 12},
        shallow={"num_layers": 1},
        gain=0.5,  # T5 does not scale its attention scores.
    ),
    speech_encoder("wav2vec2", "Wav2Vec2Model", gain=1.2),
    from_transformers(
        "hifigan",
        "SpeechT5HifiGan",
        {"spectrogram": Input(("batch", "frames", 80))},
        {"batch": 1, "frames": 800},
        settings={"upsample_rates": [8, 8, 2, 2], "upsample_kernel_sizes": [16, 16, 4, 4]},
        shallow={"resblock_kernel_sizes": [7], "resblock_dilation_sizes": [[1, 3]]},
        small={"frames": 32},
        call=lambda network, spectrogram: network(spectrogram),
        dynamic=("batch", "frames"),
        gain=0.7,
    ),
    from_torchvision("densenet121", 32, is_large=True),
    from_torchvision("mobilenet_v3_large", 32),
    from_timm("regnety_032", 32),
    from_timm("maxvit_tiny_rw_224", 32, shallow={"depths": (1, 1, 1, 1)}, is_large=True),
    from_torchvision(
        "deeplabv3_resnet50",
        4,
        520,
        settings={"weights_backbone": None},
        small={"side": 128},
        call=segmentation,
    ),
    image_transformer(
        "segformer",
        "SegformerForSemanticSegmentation",
        8,
        512,
        outputs=["logits"],
        settings={"num_labels": 150},
        shallow={"depths": [1, 1, 1, 1]},
        small={"side": 128},
    ),
]
