"""A detector of the YOLO kind: partial residual stages, a feature pyramid, and decoded boxes."""

import torch
from torch import Tensor, nn

CLASSES = 80
BINS = 16
STRIDES = (8, 16, 32)


def _unit(channels: int, filters: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters), nn.SiLU())


class Stage(nn.Module):
    """Half of the channels pass through the blocks, and every block's result is kept."""

    def __init__(self, channels: int, filters: int, blocks: int = 1, adds: bool = False) -> None:
        super().__init__()
        half = filters // 2
        self.enter, self.adds = _unit(channels, filters), adds
        self.blocks = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(blocks)
        )
        self.leave = _unit((2 + blocks) * half, filters)
        self.half_width = half

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split(self.half_width, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.adds else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter, self.leave = _unit(channels, channels // 2), _unit(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


def _branch(channels: int, width: int, results: int) -> nn.Module:
    return nn.Sequential(
        _unit(channels, width, 3), _unit(width, width, 3), nn.Conv2d(width, results, 1)
    )


def _doubled(x: Tensor) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=2.0)


class Detector(nn.Module):
    """Gives [batch, 4 + classes, places]: a box's distances to its sides, then the scores."""

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(
            _unit(3, 32, 3, 2),
            _unit(32, 64, 3, 2),
            Stage(64, 64, 1, True),
            _unit(64, 128, 3, 2),
            Stage(128, 128, 2, True),
        )
        self.to_16 = nn.Sequential(_unit(128, 256, 3, 2), Stage(256, 256, 2, True))
        self.to_32 = nn.Sequential(
            _unit(256, 512, 3, 2), Stage(512, 512, 1, True), PoolPyramid(512)
        )
        self.up_16, self.up_8 = Stage(768, 256), Stage(384, 128)
        self.halve_8, self.down_16 = _unit(128, 128, 3, 2), Stage(384, 256)
        self.halve_16, self.down_32 = _unit(256, 256, 3, 2), Stage(768, 512)
        self.sides = nn.ModuleList(_branch(16 * stride, 64, 4 * BINS) for stride in STRIDES)
        self.scores = nn.ModuleList(_branch(16 * stride, 128, CLASSES) for stride in STRIDES)
        self.bins = nn.Buffer(torch.linspace(0, 1, BINS)[:, None])

    def forward(self, image: Tensor) -> Tensor:
        fine = self.to_8(image)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.up_16(torch.cat([_doubled(coarse), middle], 1))
        fine = self.up_8(torch.cat([_doubled(middle), fine], 1))
        middle = self.down_16(torch.cat([self.halve_8(fine), middle], 1))
        coarse = self.down_32(torch.cat([self.halve_16(middle), coarse], 1))
        sides, scores = (
            torch.cat(
                [head(x).flatten(2) for head, x in zip(heads, [fine, middle, coarse], strict=True)],
                2,
            )
            for heads in (self.sides, self.scores)
        )
        shares = sides.reshape(sides.shape[0], 4, BINS, sides.shape[2]).softmax(2)
        return torch.cat([(shares * self.bins).sum(2), scores.sigmoid()], 1)
