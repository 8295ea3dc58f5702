"""More networks for pictures, video and volumes."""

import os
from typing import Any

from torch import Tensor, nn

from bench.models import networks
from bench.models.catalogue.architecture import Architecture, Input
from bench.models.catalogue.libraries import (
    IMAGE,
    ONE_LAYER_EACH,
    from_timm,
    from_torchvision,
    from_transformers,
    image_network,
    image_transformer,
    video_network,
)
from bench.models.catalogue.named import first_output, segmentation
from bench.models.detector import Detector

ONE_BLOCK = {"depth": 1}
ONE_BLOCK_A_STAGE = {"depths": (1, 1, 1, 1)}
NO_BACKBONE_WEIGHTS = {"weights_backbone": None}
RELU_GAIN = 1.4


def detection_heads(detector: nn.Module, image: Tensor) -> Any:
    """Scores and boxes before NMS, whose choices would differ between precisions."""
    return detector.head(list(detector.backbone(image).values())).values()


def _make_yolo11n() -> nn.Module:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics.nn.tasks import DetectionModel

    return DetectionModel("yolo11n.yaml", verbose=False)


CLASSIFIERS = [
    from_timm("resnetv2_50d_gn", 32),
    from_timm("resnest26d", 32),
    from_timm("res2net50_26w_4s", 32),
    from_timm("tf_efficientnetv2_b0", 32),
    from_timm("ghostnet_100", 32),
    from_timm("hrnet_w18_small", 32),
    from_timm("convnextv2_nano", 32, shallow=ONE_BLOCK_A_STAGE, exporter="dynamo"),
    from_timm("poolformer_s12", 32),
    from_timm("focalnet_tiny_srf", 32),
    from_timm("mixer_s16_224", 32, exporter="dynamo"),
    from_timm("beit_base_patch16_224", 32, shallow=ONE_BLOCK),
    from_timm("eva02_small_patch14_224", 32, shallow=ONE_BLOCK),
    from_timm("xcit_small_12_p16_224", 32, shallow=ONE_BLOCK),
    from_timm("levit_128s", 64, shallow={"depth": (1, 1, 1)}),
    from_timm("mobilevit_xs", 32, 256),
    from_timm("pvt_v2_b1", 32, shallow=ONE_BLOCK_A_STAGE),
    from_timm("efficientvit_b1", 32, shallow={"depths": (1, 1, 1, 1, 1)}),
    from_timm("swinv2_tiny_window8_256", 32, 256, shallow={"depths": (2, 2, 1, 1)}),
    from_torchvision(
        "inception_v3", 32, 299, settings={"aux_logits": False, "init_weights": False}
    ),
    from_torchvision("squeezenet1_1", 64, gain=RELU_GAIN, exporter="dynamo"),
    from_torchvision("shufflenet_v2_x1_0", 64),
    from_torchvision("vgg11", 16, gain=RELU_GAIN),
    image_transformer("clip_vision", "CLIPVisionModel", 64, 224, outputs=["pooler_output"]),
]

DENSE_PREDICTORS = [
    image_network("yolo", Detector, 8, 640, small={"side": 128}),
    image_network("yolo11n", _make_yolo11n, 1, 640, small={"side": 128}, call=first_output),
    from_torchvision(
        "retinanet_resnet50_fpn",
        2,
        800,
        settings=NO_BACKBONE_WEIGHTS,
        small={"side": 128},
        call=detection_heads,
        output_count=2,
    ),
    from_torchvision(
        "ssdlite320_mobilenet_v3_large",
        8,
        320,
        settings=NO_BACKBONE_WEIGHTS,
        call=detection_heads,
        output_count=2,
    ),
    image_transformer(
        "detr",
        "DetrForObjectDetection",
        2,
        800,
        outputs=["logits", "pred_boxes"],
        settings={"backbone_config": {"model_type": "resnet", "out_features": ["stage4"]}},
        shallow=ONE_LAYER_EACH,
        small={"side": 128},
    ),
    from_torchvision(
        "lraspp_mobilenet_v3_large",
        8,
        520,
        settings=NO_BACKBONE_WEIGHTS,
        small={"side": 128},
        call=segmentation,
        dynamic=("batch", "side"),
    ),
    image_transformer(
        "depth_anything",
        "DepthAnythingForDepthEstimation",
        4,
        518,
        outputs=["predicted_depth"],
        shallow={},
        small={"side": 126},
    ),
    image_transformer(
        "swin2sr",
        "Swin2SRForImageSuperResolution",
        1,
        128,
        outputs=["reconstruction"],
        settings={"depths": [4, 4], "num_heads": [6, 6]},
        shallow={"depths": [2], "num_heads": [6]},
        small={"side": 32},
        dynamic=(),
    ),
    Architecture(
        "unet2d",
        networks.UNet,
        {"image": Input(("batch", 1, "side", "side"))},
        {"batch": 4, "side": 512},
        {"rank": 2, "widths": (32, 64, 128, 256, 512), "norm": nn.BatchNorm2d},
        small={"side": 64},
        dynamic=("batch", "side"),
        exporter="dynamo",
    ),
    image_network(
        "style_transfer",
        networks.style_transfer,
        1,
        720,
        settings={"blocks": 5},
        shallow={"blocks": 1},
        small={"side": 96},
        dynamic=("side",),
    ),
    Architecture("dcgan", networks.dcgan, {"noise": Input(("batch", 100, 1, 1))}, {"batch": 128}),
    Architecture(
        "crnn",
        networks.Crnn,
        {"line": Input(("batch", 1, 32, "width"))},
        {"batch": 32, "width": 320},
        dynamic=("batch", "width"),
    ),
]


def _make_raft() -> nn.Module:
    import torchvision

    return torchvision.models.optical_flow.raft_small()


VIDEO_AND_SPACE = [
    video_network("r2plus1d_18", 4, 8, 112),
    from_transformers(
        "videomae",
        "VideoMAEModel",
        {"pixel_values": Input(("batch", 16, 3, 224, 224))},
        {"batch": 2},
    ),
    Architecture(
        "raft",
        _make_raft,
        {"first": IMAGE, "second": IMAGE},
        {"batch": 1, "side": 512},
        small={"side": 128},
        dynamic=(),
        call=lambda raft, first, second: raft(first, second, num_flow_updates=3)[-1],
    ),
    Architecture(
        "pointnet",
        networks.PointNet,
        {"points": Input(("batch", 3, "count"))},
        {"batch": 32, "count": 2048},
        dynamic=("batch", "count"),
    ),
    Architecture(
        "nerf",
        networks.Nerf,
        {"points": Input(("rays", 64, 3))},
        {"rays": 4096},
        small={"rays": 64},
        dynamic=("rays",),
        gain=RELU_GAIN,
        exporter="dynamo",
    ),
]

VISION = [*CLASSIFIERS, *DENSE_PREDICTORS, *VIDEO_AND_SPACE]
