"""A Llama with seeded weights, in PyTorch and as onnxruntime-genai's builder writes it for a GPU.

The weights are exact in 4 bits, so the files for FP16 and for 4 bits hold the same model.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional

BLOCK_SIZE = 32
MOST_POSITIONS = 8192
EPSILON = 1e-5


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    inner: int
    heads: int = 32
    key_heads: int = 8
    words: int = 128_256

    @property
    def head_size(self) -> int:
        return self.width // self.heads


SHAPES = {
    "1b": Shape(16, 2048, 8192),
    "8b": Shape(32, 4096, 14336),
    "tiny": Shape(2, 256, 512, heads=4, key_heads=2, words=1000),
}


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        blocks = (outputs, inputs // BLOCK_SIZE)
        codes = torch.randint(1, 16, (*blocks, BLOCK_SIZE), dtype=torch.uint8)
        rms_of_codes = 4.3
        self.scales = ((torch.rand(blocks) + 0.5) * gain / rms_of_codes / inputs**0.5).half()
        self.packed_codes = codes[..., ::2] | codes[..., 1::2] << 4
        self.weight = nn.Parameter(((codes.half() - 8) * self.scales[..., None]).flatten(1), False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight)


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((torch.rand(width) + 0.5).half(), False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.weight.shape, self.weight, EPSILON)


def _rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.first_norm, self.second_norm = Norm(shape.width), Norm(shape.width)
        self.qkv = Linear(shape.width, (shape.heads + 2 * shape.key_heads) * shape.head_size)
        self.out = Linear(shape.width, shape.width)
        self.gate, self.up = Linear(shape.width, shape.inner), Linear(shape.width, shape.inner)
        self.down = Linear(shape.inner, shape.width, gain=0.5)

    def forward(
        self, x: Tensor, angles: tuple[Tensor, Tensor], positions: Tensor, cache: list[Tensor]
    ) -> Tensor:
        shape = self.shape
        heads = self.qkv(self.first_norm(x)).unflatten(-1, (-1, shape.head_size)).transpose(1, 2)
        q, k, v = heads.split([shape.heads, shape.key_heads, shape.key_heads], 1)
        keys, values = cache
        keys[:, :, positions], values[:, :, positions] = _rotated(k, *angles), v
        mask = torch.arange(keys.shape[2], device=x.device) <= positions[:, None]
        attended = functional.scaled_dot_product_attention(
            _rotated(q, *angles), keys, values, mask, enable_gqa=True
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.second_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


class Llama(nn.Module):
    """In FP16, with a cache of fixed length."""

    def __init__(self, shape: Shape, device: str) -> None:
        super().__init__()
        self.shape = shape
        torch.manual_seed(0)
        with torch.device(device):
            self.embedding = torch.randn(shape.words, shape.width, dtype=torch.float16)
            self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
            self.last_norm, self.head = Norm(shape.width), Linear(shape.width, shape.words)
            frequencies = 5e5 ** (-torch.arange(0, shape.head_size, 2) / shape.head_size)
            angles = torch.arange(MOST_POSITIONS)[:, None] * frequencies
            self.cosines, self.sines = angles.cos().half(), angles.sin().half()

    def empty_cache(self, length: int) -> list[list[Tensor]]:
        sizes = (1, self.shape.key_heads, length, self.shape.head_size)
        return [[self.embedding.new_zeros(sizes) for _ in range(2)] for _ in self.layers]

    def forward(
        self, tokens: Tensor, positions: Tensor, cache: list[list[Tensor]], last: int = 1
    ) -> Tensor:
        """The logits of the `last` positions."""
        x, angles = self.embedding[tokens], (self.cosines[positions], self.sines[positions])
        for layer, own_cache in zip(self.layers, cache, strict=True):
            x = layer(x, angles, positions, own_cache)
        logits: Tensor = self.head(self.last_norm(x[:, -last:]))
        return logits


class _Writer:
    """Nodes, with their weights in a file of external data."""

    def __init__(self, data: BinaryIO, has_4_bits: bool) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self._data = data
        self._has_4_bits = has_4_bits

    def weights(self, tensor: Tensor) -> str:
        array = tensor.contiguous().cpu().numpy()
        proto = TensorProto(
            name=f"weights_{len(self.initializers)}",
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": Path(self._data.name).name, "offset": self._data.tell()}
        for key, value in {**place, "length": array.nbytes}.items():
            proto.external_data.add(key=key, value=str(value))
        self._data.write(array.data)
        self.initializers.append(proto)
        return proto.name

    def add(self, op: str, *inputs: str, outputs: tuple[str, ...] = ("",), **settings: Any) -> str:
        """Returns the name of the first output, which it makes up unless one is given."""
        name = f"{op}_{len(self.nodes)}"
        first = outputs[0] or name
        self.nodes.append(helper.make_node(op, inputs, [first, *outputs[1:]], name, **settings))
        return first

    def linear(self, x: str, layer: Linear, output: str = "") -> str:
        if not self._has_4_bits:
            return self.add("MatMul", x, self.weights(layer.weight.T), outputs=(output,))
        rows, columns = layer.weight.shape
        settings = {"K": columns, "N": rows, "bits": 4, "block_size": BLOCK_SIZE}
        weights = self.weights(layer.packed_codes), self.weights(layer.scales)
        return self.add(
            "MatMulNBits", x, *weights, outputs=(output,), domain="com.microsoft", **settings
        )

    def norm(self, x: str, norm: Norm) -> str:
        weights = self.weights(norm.weight)
        return self.add("SimplifiedLayerNormalization", x, weights, epsilon=EPSILON)


def _write_nodes(model: Llama, g: _Writer) -> None:
    one = g.add("Constant", value_int=1)
    lengths = g.add("ReduceSum", "attention_mask", g.add("Constant", value_ints=[1]), keepdims=0)
    last = g.add("Cast", g.add("Sub", lengths, one), to=TensorProto.INT32)
    columns = g.add("Gather", g.add("Shape", "attention_mask"), one)
    total = g.add("Cast", columns, to=TensorProto.INT32)
    angles = g.weights(model.cosines), g.weights(model.sines)
    x = g.add("Gather", g.weights(model.embedding), "input_ids")
    for i, layer in enumerate(model.layers):
        attended = g.add(
            "GroupQueryAttention",
            *(g.linear(g.norm(x, layer.first_norm), layer.qkv), "", ""),
            *(f"past_key_values.{i}.key", f"past_key_values.{i}.value", last, total, *angles),
            outputs=("", f"present.{i}.key", f"present.{i}.value"),
            domain="com.microsoft",
            num_heads=model.shape.heads,
            kv_num_heads=model.shape.key_heads,
            do_rotary=1,
        )
        x = g.add("Add", x, g.linear(attended, layer.out))
        normed = g.norm(x, layer.second_norm)
        gate, up = g.linear(normed, layer.gate), g.linear(normed, layer.up)
        gated = g.add("Mul", g.add("Mul", gate, g.add("Sigmoid", gate)), up)
        x = g.add("Add", x, g.linear(gated, layer.down))
    g.linear(g.norm(x, model.last_norm), model.head, "logits")


def export(model: Llama, path: Path, has_4_bits: bool) -> None:
    """For one text at a time."""
    with path.with_suffix(".data").open("wb") as data:
        g = _Writer(data, has_4_bits)
        _write_nodes(model, g)
    shape, describe = model.shape, helper.make_tensor_value_info

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        sizes: list[int | str] = [1, shape.key_heads, length, shape.head_size]
        names = [f"{prefix}.{i}.{part}" for i in range(shape.layers) for part in ("key", "value")]
        return [describe(name, TensorProto.FLOAT16, sizes) for name in names]

    inputs = [
        describe("input_ids", TensorProto.INT64, [1, "new"]),
        describe("attention_mask", TensorProto.INT64, [1, "total"]),
        *caches("past_key_values", "past"),
    ]
    outputs = [describe("logits", TensorProto.FLOAT16, [1, "new", shape.words])]
    graph = helper.make_graph(
        g.nodes, "llama", inputs, outputs + caches("present", "total"), g.initializers
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
