"""Networks in plain PyTorch, of the kinds that people write themselves."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
TRANSPOSED_CONVOLUTIONS = {1: nn.ConvTranspose1d, 2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}


def perceptron(*widths: int) -> nn.Sequential:
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    """In the manner of nnU-Net: strided convolutions down, and transposed ones up."""

    def __init__(self, rank: int, widths: Sequence[int], norm: Callable[[int], nn.Module]) -> None:
        super().__init__()
        conv = CONVOLUTIONS[rank]

        def stage(inputs: int, outputs: int, stride: int) -> nn.Module:
            return nn.Sequential(
                *(conv(inputs, outputs, 3, stride, 1), norm(outputs), nn.LeakyReLU()),
                *(conv(outputs, outputs, 3, 1, 1), norm(outputs), nn.LeakyReLU()),
            )

        pairs = list(itertools.pairwise(widths))
        self.stem = stage(1, widths[0], 1)
        self.down = nn.ModuleList(stage(a, b, 2) for a, b in pairs)
        self.up = nn.ModuleList(TRANSPOSED_CONVOLUTIONS[rank](b, a, 2, 2) for a, b in pairs[::-1])
        self.merge = nn.ModuleList(stage(2 * a, a, 1) for a, _ in pairs[::-1])
        self.head = conv(widths[0], 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32, 3, padding=1) for i in range(4))
        self.last = nn.Conv2d(192, 64, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for conv in self.inner:
            features.append(functional.leaky_relu(conv(torch.cat(features, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(features, 1))


class DenseGroup(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + 0.2 * super().forward(x)


def esrgan(groups: int) -> nn.Module:
    """Enlarges four times, with residual-in-residual dense blocks."""

    def conv(inputs: int = 64, outputs: int = 64) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    trunk = [DenseGroup(DenseBlock(), DenseBlock(), DenseBlock()) for _ in range(groups)]
    return nn.Sequential(
        conv(3),
        Residual(*trunk, conv()),
        *(nn.Upsample(scale_factor=2), conv(), nn.LeakyReLU(0.2)),
        *(nn.Upsample(scale_factor=2), conv(), nn.LeakyReLU(0.2)),
        *(conv(), nn.LeakyReLU(0.2), conv(64, 3)),
    )


def style_transfer(blocks: int) -> nn.Module:
    def layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    return nn.Sequential(
        *(layer(3, 32, 9), layer(32, 64, stride=2), layer(64, 128, stride=2)),
        *(Residual(layer(128, 128), layer(128, 128)[:-1]) for _ in range(blocks)),
        *(nn.Upsample(scale_factor=2), layer(128, 64), nn.Upsample(scale_factor=2), layer(64, 32)),
        layer(32, 3, 9)[0],
    )


def dcgan() -> nn.Module:
    layers: list[nn.Module] = [nn.ConvTranspose2d(100, 512, 4)]
    for a, b in itertools.pairwise([512, 256, 128, 64, 3]):
        layers += [nn.BatchNorm2d(a), nn.ReLU(), nn.ConvTranspose2d(a, b, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Tanh())


class WaveNet(nn.Module):
    """Gated, dilated, causal convolutions."""

    def __init__(self, layers: int, width: int = 128) -> None:
        super().__init__()
        self.stem = nn.Conv1d(1, width, 1)
        self.gates = nn.ModuleList(
            nn.Conv1d(width, 2 * width, 2, dilation=2 ** (i % 10)) for i in range(layers)
        )
        self.mixes = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))
        self.head = nn.Conv1d(width, 256, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            a, b = gate(functional.pad(x, (gate.dilation[0], 0))).chunk(2, 1)
            x = x + mix(a.tanh() * b.sigmoid())
        return self.head(x.relu())


class Dlrm(nn.Module):
    """A recommender: embedding tables, and the dot products of all pairs of their rows."""

    def __init__(self, tables: int, rows: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, 64) for _ in range(tables))
        self.bottom = perceptron(13, 512, 256, 64)
        self.register_buffer("pairs", torch.tril_indices(tables + 1, tables + 1, -1))
        self.top = perceptron(64 + self.pairs.shape[1], 1024, 512, 256, 1)

    def forward(self, dense: Tensor, sparse: Tensor) -> Tensor:
        x = self.bottom(dense)
        rows = torch.stack([x, *(table(sparse[:, i]) for i, table in enumerate(self.tables))], 1)
        products = (rows @ rows.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([x, products], 1)).sigmoid()


class PointNet(nn.Module):
    """Labels each point of a cloud from its own features and the whole cloud's."""

    def __init__(self) -> None:
        super().__init__()

        def layers(*widths: int) -> nn.Module:
            pairs = itertools.pairwise(widths)
            parts = [(nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairs]
            return nn.Sequential(*itertools.chain(*parts))

        self.local = layers(3, 64, 64)
        self.whole = layers(64, 128, 1024)
        self.head = nn.Sequential(layers(1088, 512, 256, 128), nn.Conv1d(128, 50, 1))

    def forward(self, points: Tensor) -> Tensor:
        local = self.local(points)
        whole = self.whole(local).amax(2, keepdim=True).expand(-1, -1, points.shape[2])
        return self.head(torch.cat([local, whole], 1)).log_softmax(1)


class GraphNetwork(nn.Module):
    """Passes messages along a list of edges."""

    def __init__(self, layers: int, width: int = 128) -> None:
        super().__init__()
        self.updates = nn.ModuleList(
            nn.Sequential(perceptron(2 * width, width, width), nn.LayerNorm(width))
            for _ in range(layers)
        )

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        targets = edges[1, :, None].expand(-1, nodes.shape[1])
        for update in self.updates:
            messages = torch.zeros_like(nodes).scatter_add(0, targets, nodes[edges[0]])
            nodes = nodes + update(torch.cat([nodes, 0.1 * messages], 1))
        return nodes


class Nerf(nn.Module):
    """Renders rays from the colours and densities of the points along them."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frequencies", 2.0 ** torch.arange(-2, 4))
        self.field = perceptron(36, *[256] * 6, 4)

    def forward(self, points: Tensor) -> Tensor:
        angles = (points[..., None] * self.frequencies).flatten(2)
        values = self.field(torch.cat([angles.sin(), angles.cos()], 2))
        density = 0.05 * functional.softplus(values[..., :1])
        weights = (density - density.cumsum(1)).exp() * (1 - (-density).exp())
        return (weights * values[..., 1:].sigmoid()).sum(1)


class KeywordSpotter(nn.Module):
    """A spectrogram computed inside the network, then convolutions and a GRU."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))
        self.front = nn.Sequential(nn.Conv1d(201, 256, 5, 2), nn.GELU(), nn.Conv1d(256, 256, 5, 2))
        self.gru = nn.GRU(256, 256, batch_first=True)
        self.head = nn.Linear(256, 35)

    def forward(self, sound: Tensor) -> Tensor:
        # cuFFT has no half-precision transform of this length.
        bins = torch.stft(sound.float(), 400, 160, window=self.window.float(), return_complex=True)
        power = torch.view_as_real(bins).square().sum(3).log1p().to(sound.dtype)
        return self.head(self.gru(self.front(power).transpose(1, 2))[0])


class Crnn(nn.Module):
    """Reads a line of text."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for i, (a, b) in enumerate(itertools.pairwise([1, 64, 128, 256, 512])):
            pool = nn.MaxPool2d((2, 2 if i < 2 else 1))
            layers += [nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), pool]
        self.features = nn.Sequential(*layers)
        self.lstm = nn.LSTM(1024, 256, bidirectional=True)
        self.head = nn.Linear(512, 97)

    def forward(self, line: Tensor) -> Tensor:
        columns = self.features(line).flatten(1, 2).permute(2, 0, 1)
        return self.head(self.lstm(columns)[0]).log_softmax(2)
