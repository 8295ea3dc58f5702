"""What an ONNX model says about itself, read without the package onnx and without its weights."""

from collections import defaultdict
from dataclasses import dataclass, field
from mmap import mmap
from typing import Any

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


@dataclass
class ModelMetadata:
    """Its fields are named as in ONNX Runtime."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class _Message:
    """A protocol buffer that has already been found sound."""

    def __init__(self, data: bytes | mmap, start: int, end: int) -> None:
        self._data, self._at = data, start
        self._fields: dict[int, list[Any]] = defaultdict(list)
        while self._at < end:
            number, kind = divmod(self._varint(), 8)
            if kind == _VARINT:
                self._fields[number].append(self._varint())
                continue
            size = self._varint() if kind == _LENGTH_DELIMITED else _FIXED_BYTES[kind]
            self._fields[number].append((self._at, self._at + size))
            self._at += size

    def _varint(self) -> int:
        value = shift = 0
        while True:
            byte = self._data[self._at]
            self._at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def _last(self, number: int, default: Any) -> Any:
        values = [value for value in self._fields[number] if type(value) is type(default)]
        return values[-1] if values else default

    def integer(self, number: int) -> int:
        return int(self._last(number, 0))

    def text(self, number: int) -> str:
        start, end = self._last(number, (0, 0))
        return self._data[start:end].decode(errors="replace")

    def part(self, number: int) -> "_Message":
        return _Message(self._data, *self._last(number, (0, 0)))

    def parts(self, number: int) -> list["_Message"]:
        spans = [value for value in self._fields[number] if isinstance(value, tuple)]
        return [_Message(self._data, *span) for span in spans]


def read_header(data: bytes | mmap) -> tuple[ModelMetadata, dict[str, list[str]]]:
    """The metadata, and the names of each input's and output's axes. Numbers are onnx.proto's."""
    model = _Message(data, 0, len(data))
    graph = model.part(7)
    metadata = ModelMetadata(
        producer_name=model.text(2),
        graph_name=graph.text(2),
        domain=model.text(4),
        description=model.text(6),
        graph_description=graph.text(10),
        version=model.integer(5),
        custom_metadata_map={entry.text(1): entry.text(2) for entry in model.parts(14)},
    )
    axis_names = {}
    for value in graph.parts(12) + graph.parts(11):
        shape = value.part(2).part(1).part(2)
        axis_names[value.text(1)] = [axis.text(2) for axis in shape.parts(1)]
    return metadata, axis_names
