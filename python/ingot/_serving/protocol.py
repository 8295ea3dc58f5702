"""The bodies of the Open Inference protocol (KServe v2), with its extension for binary tensors."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Error
from .._engine import Engine, TensorInfo
from .._rows import Arrays

JSON_LENGTH_HEADER = "inference-header-content-length"
_DATATYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{
        f"{stem}{bits}": f"{stem.upper()}{bits}"
        for stem in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
# JSON has no numbers for these, so they are strings, as in Protocol Buffers' JSON.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
# Python's numbers take eight times a float's memory, so few are alive at once.
_NUMBERS_AT_ONCE = 1 << 16


class Refusal(Exception):
    """A request that gets no result, with its HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Request:
    inputs: Arrays
    # The outputs to return, and whether each is binary.
    outputs: dict[str, bool]
    id: str | None


def describe(tensor: TensorInfo) -> dict[str, Any]:
    if not isinstance(tensor, TensorInfo) or tensor.dtype.name not in _DATATYPES:
        raise Error(f'the Open Inference protocol cannot carry "{tensor.name}"')
    shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
    return {"name": tensor.name, "datatype": _DATATYPES[tensor.dtype.name], "shape": shape}


def too_large(what: str, most_bytes: int) -> Refusal:
    return Refusal(f"{what} is larger than the limit of {most_bytes} bytes", 413)


def overloaded() -> Refusal:
    return Refusal("the server is overloaded; try again", 503)


def decompressed(body: bytes, encoding: str, most_bytes: int) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise Refusal("the content encoding must be gzip or deflate", 415)
    either_header = 32 + zlib.MAX_WBITS
    stream = zlib.decompressobj(either_header)
    try:
        content = stream.decompress(body, most_bytes + 1)
    except zlib.error as error:
        raise Refusal(f"the body cannot be decompressed: {error}") from None
    if len(content) > most_bytes:
        raise too_large("the decompressed request", most_bytes)
    if not stream.eof:
        raise Refusal("the compressed body is cut short")
    return content


def _field(holder: object, name: str, kind: type, default: Any = ...) -> Any:
    if not isinstance(holder, dict):
        raise Refusal(f'expected a JSON object, with "{name}"')
    if holder.get(name) is None and default is not ...:
        return default
    if type(holder.get(name)) is not kind:
        raise Refusal(f'"{name}" must be given, as a JSON {kind.__name__}')
    return holder[name]


def _from_numbers(subject: str, data: list[Any], dtype: np.dtype[Any]) -> np.ndarray:
    by_kind: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}}
    allowed = by_kind.get(dtype.kind, {int, float})
    try:
        values = np.array(data, dtype=object).ravel()
        types = set(map(type, values))
        if str in types and float in allowed:
            values = np.array([float(v) if v in _NOT_FINITE else v for v in values], dtype=object)
            types = set(map(type, values))
        if types <= allowed:
            with np.errstate(over="raise"):
                array = values.astype(dtype)
            if dtype.kind not in "iu" or np.array_equal(array, values):
                return array
    except (ValueError, ArithmeticError):
        pass
    raise Refusal(f"the data of {subject} must be an even array of {dtype.name} values")


def _read_input(entry: Any, tensor: TensorInfo, rest: memoryview) -> tuple[np.ndarray, memoryview]:
    """Returns the array, and what is left of the binary part."""
    subject = f'input "{tensor.name}"'
    datatype = _DATATYPES[tensor.dtype.name]
    if _field(entry, "datatype", str) != datatype:
        raise Refusal(f"{subject} is {entry['datatype']}, but the model takes {datatype}")
    shape = _field(entry, "shape", list)
    if len(shape) != len(tensor.shape) or not all(type(n) is int and 0 <= n < 2**31 for n in shape):
        raise Refusal(f"the shape of {subject} must be {len(tensor.shape)} sizes")
    count = math.prod(shape)
    size = _field(_field(entry, "parameters", dict, {}), "binary_data_size", int, None)
    if size is None:
        array = _from_numbers(subject, _field(entry, "data", list), tensor.dtype)
    elif size == count * tensor.dtype.itemsize <= len(rest):
        array, rest = np.frombuffer(rest[:size], tensor.dtype), rest[size:]
        if tensor.dtype == bool:
            array = array.view(np.uint8) != 0
    else:
        raise Refusal(f"{subject} needs {count * tensor.dtype.itemsize} bytes of binary data")
    if array.size != count:
        raise Refusal(f"{subject} has {array.size} values, but its shape needs {count}")
    try:
        return array.reshape(shape), rest
    except ValueError as error:
        raise Refusal(f"{subject} cannot have the shape {shape}: {error}") from None


def _wanted_outputs(header: Any, engine: Engine) -> dict[str, bool]:
    is_binary = _field(_field(header, "parameters", dict, {}), "binary_data_output", bool, False)
    known = {tensor.name: is_binary for tensor in engine.outputs}
    wanted = {}
    for entry in _field(header, "outputs", list, []):
        name = _field(entry, "name", str)
        if name not in known:
            raise Refusal(f'there is no output called "{name}"; the outputs are {list(known)}')
        parameters = _field(entry, "parameters", dict, {})
        for extension in ("classification", "shared_memory_region"):
            if parameters.get(extension):
                raise Refusal(f'the parameter "{extension}" is not supported')
        wanted[name] = _field(parameters, "binary_data", bool, is_binary)
    return wanted or known


def parse_request(body: bytes, json_length: str | None, engine: Engine, most_bytes: int) -> Request:
    """Returns only what the engine takes, so that a bad request never joins a batch."""
    try:
        length = len(body) if json_length is None else int(json_length)
        if not 0 <= length <= len(body):
            raise Refusal(f"{JSON_LENGTH_HEADER} is {length}, but the body has {len(body)} bytes")
        header = json.loads(body[:length])
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the request is not valid JSON: {error}") from None
    rest = memoryview(body)[length:]
    known = {tensor.name: tensor for tensor in engine.inputs}
    inputs: Arrays = {}
    for entry in _field(header, "inputs", list):
        name = _field(entry, "name", str)
        if name not in known or name in inputs:
            raise Refusal(f'"{name}" is repeated or unknown; the inputs are {list(known)}')
        inputs[name], rest = _read_input(entry, known[name], rest)
    if rest:
        raise Refusal(f"{len(rest)} bytes of binary data belong to no input")
    try:
        shapes = engine.output_shapes({name: array.shape for name, array in inputs.items()})
    except Error as error:
        raise Refusal(str(error)) from None
    sizes = (abs(math.prod(shapes[out.name])) * out.dtype.itemsize for out in engine.outputs)
    if sum(sizes) > most_bytes:
        raise too_large("the result", most_bytes)
    return Request(inputs, _wanted_outputs(header, engine), _field(header, "id", str, None))


def _json_numbers(array: np.ndarray) -> Iterator[bytes]:
    """The pieces of a flat JSON array."""
    flat = array.ravel()
    yield b"["
    for start in range(0, flat.size, _NUMBERS_AT_ONCE):
        part = flat[start : start + _NUMBERS_AT_ONCE]
        numbers = part.tolist()
        for i in np.flatnonzero(~np.isfinite(part)):
            numbers[i] = json.dumps(numbers[i])
        yield (b", " if start else b"") + json.dumps(numbers)[1:-1].encode()
    yield b"]"


def _json_with(members: Mapping[str, Any], name: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The pieces of a JSON object of `members`, and of one more that is encoded already."""
    yield f'{json.dumps(members)[:-1]}, "{name}": '.encode()
    yield from pieces
    yield b"}"


def _json_outputs(request: Request, outputs: Mapping[str, np.ndarray]) -> Iterator[bytes]:
    yield b"["
    for position, (name, is_binary) in enumerate(request.outputs.items()):
        array = outputs[name]
        entry = describe(TensorInfo(name, array.dtype, array.shape))
        yield b", " if position else b""
        if is_binary:
            yield json.dumps(entry | {"parameters": {"binary_data_size": array.nbytes}}).encode()
        else:
            yield from _json_with(entry, "data", _json_numbers(array))
    yield b"]"


def encode_response(
    model_name: str, request: Request, outputs: Mapping[str, np.ndarray]
) -> tuple[bytes, int | None]:
    """The body, and the length of its JSON if binary data follows."""
    header = {"model_name": model_name, "model_version": "1"}
    if request.id is not None:
        header["id"] = request.id
    text = list(_json_with(header, "outputs", _json_outputs(request, outputs)))
    binary = [outputs[name].tobytes() for name, is_binary in request.outputs.items() if is_binary]
    return b"".join([*text, *binary]), sum(map(len, text)) if binary else None
