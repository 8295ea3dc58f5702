"""A parsed ONNX model, as TensorRT's network and parser show it."""

import os
from collections.abc import Sequence
from typing import Any

from .. import _arguments, _core
from .._core import Error
from .._plugin_host import plugin_sources
from ._logger import ILogger, Severity
from ._members import Offered
from ._types import DataType, Dims, ErrorCode, LayerType, data_type_named, dims_of

_OPERATORS = {
    LayerType.ACTIVATION: (
        "Clip Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus Tanh"
    ),
    LayerType.CAST: "Cast",
    LayerType.CONCATENATION: "Concat",
    LayerType.CONSTANT: "Constant",
    LayerType.CONVOLUTION: "Conv",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.ELEMENTWISE: "Add And Div Equal Greater Less Max Min Mul Or Pow Sub Sum",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.IDENTITY: "Dropout Identity",
    LayerType.MATRIX_MULTIPLY: "Gemm MatMul",
    LayerType.NORMALIZATION: "GroupNormalization InstanceNormalization LayerNormalization",
    LayerType.POOLING: "AveragePool MaxPool",
    LayerType.REDUCE: "GlobalAveragePool ReduceMax ReduceMean ReduceMin ReduceSum",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.SCALE: "BatchNormalization",
    LayerType.SHAPE: "Shape",
    LayerType.SHUFFLE: "Flatten Reshape Squeeze Transpose Unsqueeze",
    LayerType.SLICE: "Pad Slice Split",
    LayerType.SOFTMAX: "LogSoftmax Softmax",
    LayerType.TOPK: "ArgMax ArgMin TopK",
    LayerType.UNARY: "Abs Cos Erf Exp Floor Log Neg Not Reciprocal Sin Sqrt",
}
_LAYER_TYPES = {op: kind for kind, names in _OPERATORS.items() for op in names.split()}


def plugin_libraries() -> list[str]:
    return [path for path in os.environ.get("INGOT_PLUGINS", "").split(os.pathsep) if path]


class ITensor(Offered):
    def __init__(
        self, name: str, type_name: str = "float32", shape: Sequence[int | str] = ()
    ) -> None:
        self._name, self._type_name, self._shape = name, type_name, dims_of(shape)

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> DataType:
        return data_type_named(self._type_name)

    @dtype.setter
    def dtype(self, wanted: DataType) -> None:
        if wanted != self.dtype:
            raise Error(f'"{self.name}" keeps the model\'s type in Ingot; add a Cast to the model')

    @property
    def shape(self) -> Dims:
        return self._shape

    @shape.setter
    def shape(self, sizes: Sequence[int]) -> None:
        self._shape = Dims(sizes)


class ILayer(Offered):
    """One ONNX node. An operator that has no layer type of its own counts as a plugin."""

    def __init__(self, name: str, op_type: str, outputs: list[str]) -> None:
        self._name, self._outputs = name, outputs
        self._type = _LAYER_TYPES.get(op_type, LayerType.PLUGIN)
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}

    @property
    def name(self) -> str:
        return self._name

    @property
    def type(self) -> LayerType:
        return self._type

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def precision(self) -> DataType:
        return DataType.FLOAT if self._precision is None else self._precision

    @precision.setter
    def precision(self, wanted: DataType) -> None:
        self._precision = DataType(wanted)

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_types[index] = DataType(dtype)

    def get_output(self, index: int) -> ITensor:
        """Only its name is known before the build."""
        return ITensor(self._outputs[index])


def _at(items: Sequence[Any], index: int) -> Any:
    return items[index] if 0 <= index < len(items) else None


class INetworkDefinition(Offered):
    name = "Unnamed Network 0"
    has_implicit_batch_dimension = property(lambda _: False)

    def __init__(self, is_strongly_typed: bool) -> None:
        self._is_strongly_typed = is_strongly_typed
        self._model: str | bytes | None = None
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._layers: list[ILayer] = []
        self._marked: list[str] = []
        self._is_quantized = False

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_input(self, index: int) -> Any:
        return _at(self._inputs, index)

    def get_output(self, index: int) -> Any:
        return _at(self._outputs, index)

    def get_layer(self, index: int) -> Any:
        return _at(self._layers, index)

    def mark_output(self, tensor: ITensor) -> None:
        if all(tensor.name != output.name for output in self._outputs):
            self._marked.append(tensor.name)
            self._outputs.append(tensor)

    def __len__(self) -> int:
        return len(self._layers)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> ILayer:
        return self._layers[index]


class ParserError:
    def __init__(self, description: str) -> None:
        self._description = description

    def code(self) -> ErrorCode:
        if "not supported" in self._description:
            return ErrorCode.UNSUPPORTED_NODE
        is_about_node = 'node "' in self._description
        return ErrorCode.INVALID_NODE if is_about_node else ErrorCode.MODEL_DESERIALIZE_FAILED

    def desc(self) -> str:
        return self._description

    def node(self) -> int:
        """The description names the node; its position is not known."""
        return -1

    def __repr__(self) -> str:
        return f"{self.code().name}: {self._description}"


class OnnxParser(Offered):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network, self._logger = network, logger
        self._errors: list[ParserError] = []

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> Any:
        return _at(self._errors, index)

    def clear_errors(self) -> None:
        self._errors.clear()

    def parse(self, model: Any, path: str | None = None) -> bool:
        """With `path`, the model is read from there, so that its external weights are found."""
        return self._parse(bytes(model) if path is None else os.path.abspath(path))

    def parse_from_file(self, model: str) -> bool:
        return self._parse(os.path.abspath(model))

    def _parse(self, model: str | bytes) -> bool:
        try:
            source = model if isinstance(model, bytes) else _arguments.path("the model", model)
            plugins = plugin_sources(plugin_libraries())
            info = _core.model_info(source, isinstance(model, str), plugins)
        except Error as error:
            self._errors.append(ParserError(str(error)))
            self._logger.log(Severity.ERROR, str(error))
            return False
        network = self._network
        inputs, outputs, nodes, network._is_quantized = info
        network._model = model
        network._inputs = [ITensor(*tensor) for tensor in inputs]
        network._outputs = [ITensor(*tensor) for tensor in outputs]
        network._layers = [ILayer(*node) for node in nodes]
        return True
