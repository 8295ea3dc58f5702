"""More diffusion models and their autoencoders."""

from bench.models.catalogue.architecture import Input
from bench.models.catalogue.libraries import IMAGE, TIMESTEP, from_diffusers
from bench.models.catalogue.named import LATENT, VAE

DIFFUSION = [
    from_diffusers(
        "sd_vae_encoder",
        "AutoencoderKL.encoder",
        {"image": IMAGE},
        {"batch": 1, "side": 512},
        settings=VAE,
        shallow={"layers_per_block": 1},
        small={"side": 64},
        exporter="dynamo",
        dynamic=(),
    ),
    from_diffusers(
        "tiny_autoencoder",
        "AutoencoderTiny.decoder",
        {"latent": LATENT},
        {"batch": 1, "side": 64},
        small={"side": 8},
        dynamic=("batch", "side"),
    ),
    from_diffusers(
        "ddpm_unet",
        "UNet2DModel",
        {"sample": IMAGE, "timestep": TIMESTEP},
        {"batch": 16, "side": 64},
        settings={"block_out_channels": (128, 256, 256, 256), "attention_head_dim": 64},
        shallow={"layers_per_block": 1},
        small={"side": 16},
    ),
    from_diffusers(
        "dit",
        "DiTTransformer2DModel",
        {"hidden_states": LATENT, "timestep": TIMESTEP, "class_labels": TIMESTEP},
        {"batch": 16, "side": 32},
        settings={"num_layers": 4},
        shallow={"num_layers": 1},
    ),
    from_diffusers(
        "sd3",
        "SD3Transformer2DModel",
        {
            "hidden_states": Input(("batch", 16, "side", "side")),
            "encoder_hidden_states": Input(("batch", 154, 4096)),
            "pooled_projections": Input(("batch", 2048)),
            "timestep": TIMESTEP,
        },
        {"batch": 2, "side": 128},
        settings={"num_layers": 3},
        shallow={"num_layers": 2},
        small={"side": 16},
        exporter="dynamo",
        dynamic=(),
    ),
]
