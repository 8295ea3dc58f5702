"""The architectures of the blind draw. Do not tune Ingot on them, or a draw shows nothing."""

from torch import nn

from bench.models.catalogue.architecture import Architecture, Input
from bench.models.catalogue.libraries import (
    TIMESTEP,
    decoder,
    from_diffusers,
    from_timm,
    from_torchvision,
    from_transformers,
    image_transformer,
    speech_encoder,
    text_encoder,
    translator,
    video_network,
)
from bench.models.catalogue.named import LATENT, first_output, segmentation
from bench.models.catalogue.sequences import BART_BASE, BASE, SMALL_DECODER
from bench.models.catalogue.vision import (
    NO_BACKBONE_WEIGHTS,
    ONE_BLOCK,
    ONE_BLOCK_A_STAGE,
    RELU_GAIN,
    detection_heads,
)

SIX_LAYERS = {"num_hidden_layers": 6}

IMAGES = [
    from_timm("caformer_s18", 32),
    from_timm("cait_xxs24_224", 32, shallow=ONE_BLOCK),
    from_timm("coat_lite_mini", 32),
    from_timm("convmixer_768_32", 8, small={"side": 56}),
    from_timm("cspdarknet53", 32, 256),
    from_timm("davit_tiny", 32, shallow=ONE_BLOCK_A_STAGE),
    from_timm("dla34", 32),
    from_timm("dpn68", 32),
    from_timm("edgenext_small", 32, 256, shallow=ONE_BLOCK_A_STAGE),
    from_timm("efficientformer_l1", 32),
    from_timm("fastvit_t8", 32, 256),
    from_timm("gmlp_s16_224", 32),
    from_timm("inception_next_tiny", 32, shallow=ONE_BLOCK_A_STAGE),
    from_timm("mixnet_s", 32),
    from_timm("nest_tiny", 32),
    from_timm("pit_s_224", 32, shallow={"depth": (1, 1, 1)}),
    from_timm("repvgg_a2", 32),
    from_timm("skresnet18", 32),
    from_timm("twins_svt_small", 32, shallow={"depths": (2, 2, 2, 2)}),
    from_timm("xception41", 16, 299),
    from_torchvision("alexnet", 64, gain=RELU_GAIN),
    from_torchvision("mnasnet1_0", 64),
    from_torchvision(
        "fcn_resnet50", 4, 520, settings=NO_BACKBONE_WEIGHTS, small={"side": 128}, call=segmentation
    ),
    from_torchvision(
        "fcos_resnet50_fpn",
        2,
        800,
        settings=NO_BACKBONE_WEIGHTS,
        small={"side": 128},
        call=detection_heads,
        output_count=3,
    ),
    video_network("mc3_18", 4, 8, 112),
    image_transformer("siglip_vision", "SiglipVisionModel", 32, 224, outputs=["pooler_output"]),
    image_transformer("cvt", "CvtModel", 32, 224, shallow={"depth": [1, 2, 3]}),
    image_transformer(
        "glpn",
        "GLPNForDepthEstimation",
        4,
        480,
        outputs=["predicted_depth"],
        shallow={"depths": [1, 1, 1, 1]},
        small={"side": 128},
    ),
    from_transformers(
        "timesformer",
        "TimesformerModel",
        {"pixel_values": Input(("batch", 8, 3, 224, 224))},
        {"batch": 2},
        settings=SIX_LAYERS,
    ),
]

SEQUENCES = [
    text_encoder("mobilebert", "MobileBertModel", 32, 128, settings={"num_hidden_layers": 8}),
    text_encoder("squeezebert", "SqueezeBertModel", 16, 256, settings=SIX_LAYERS),
    text_encoder("electra", "ElectraModel", 32, 256),
    text_encoder(
        "esm",
        "EsmModel",
        8,
        512,
        settings={
            **SIX_LAYERS,
            "vocab_size": 1024,
            "pad_token_id": 1,
            "position_embedding_type": "rotary",
        },
    ),
    decoder("opt", "OPTModel", 2048, {"num_hidden_layers": 8}),
    decoder("phi", "PhiModel", 2048, SMALL_DECODER),
    decoder("gptj", "GPTJModel", 1024, {"n_embd": 2048, "n_head": 8}),
    decoder("falcon", "FalconModel", 2048, {"hidden_size": 1024, "num_attention_heads": 16}),
    decoder("olmo2", "Olmo2Model", 2048, SMALL_DECODER),
    decoder("cohere", "CohereModel", 1024, SMALL_DECODER, exporter="dynamo"),
    decoder("starcoder2", "Starcoder2Model", 4096, {**BASE, "num_key_value_heads": 2}),
    translator("pegasus", "PegasusModel", BART_BASE),
    speech_encoder("sew", "SEWModel", settings=SIX_LAYERS, gain=1.2),
    speech_encoder("data2vec_audio", "Data2VecAudioModel", settings=SIX_LAYERS),
    from_transformers(
        "wav2vec2_bert",
        "Wav2Vec2BertModel",
        {"input_features": Input(("batch", "frames", 160))},
        {"batch": 4, "frames": 500},
        settings={"num_hidden_layers": 3},
        small={"frames": 50},
    ),
    Architecture(
        "elman_rnn",
        nn.RNN,
        {"features": Input(("length", "batch", 256))},
        {"batch": 64, "length": 128},
        {"input_size": 256, "hidden_size": 512, "num_layers": 2},
        small={"length": 20},
        call=first_output,
    ),
]

DIFFUSION = [
    from_diffusers(
        "pixart",
        "PixArtTransformer2DModel",
        {
            "hidden_states": LATENT,
            "encoder_hidden_states": Input(("batch", 120, 4096)),
            "timestep": TIMESTEP,
        },
        {"batch": 2, "side": 64},
        settings={"num_layers": 4, "sample_size": 64, "caption_channels": 4096},
        shallow={"num_layers": 1},
        small={"side": 16},
    ),
    from_diffusers(
        "auraflow",
        "AuraFlowTransformer2DModel",
        {
            "hidden_states": LATENT,
            "encoder_hidden_states": Input(("batch", 256, 2048)),
            "timestep": Input(("batch",), "index", 2),
        },
        {"batch": 2, "side": 64},
        settings={
            "num_mmdit_layers": 1,
            "num_single_dit_layers": 2,
            "num_attention_heads": 6,
            "caption_projection_dim": 1536,
        },
        shallow={"num_single_dit_layers": 1},
        small={"side": 16},
        exporter="dynamo",
    ),
    from_diffusers(
        "oobleck_decoder",
        "AutoencoderOobleck.decoder",
        {"latent": Input(("batch", 64, "frames"))},
        {"batch": 1, "frames": 64},
        settings={"channel_multiples": [1, 2, 4, 4, 8]},
        small={"frames": 2},
        gain=0.7,
    ),
]

POOL = [*IMAGES, *SEQUENCES, *DIFFUSION]
