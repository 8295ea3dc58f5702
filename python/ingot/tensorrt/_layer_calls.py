"""The calls that add layers to a network. Each gives None if it fails."""

from collections.abc import Sequence
from typing import Any

from . import _layer_types as kinds
from ._members import Offered
from ._tensor import ITensor
from ._types import DataType

Sizes = Sequence[int]


class LayerCalls(Offered):
    def _add(self, type_name: str, inputs: Sequence[ITensor], **settings: Any) -> Any:
        raise NotImplementedError

    def add_convolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sizes,
        kernel: Any,
        bias: Any = None,
    ) -> Any:
        return self._add(
            "CONVOLUTION",
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_deconvolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Sizes,
        kernel: Any,
        bias: Any = None,
    ) -> Any:
        return self._add(
            "DECONVOLUTION",
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> Any:
        return self._add(
            "FULLY_CONNECTED", [input], num_output_channels=num_outputs, kernel=kernel, bias=bias
        )

    def add_pooling_nd(self, input: ITensor, type: kinds.PoolingType, window_size: Sizes) -> Any:
        return self._add("POOLING", [input], type=type, window_size_nd=window_size)

    def add_lrn(self, input: ITensor, window: int, alpha: float, beta: float, k: float) -> Any:
        return self._add("LRN", [input], window_size=window, alpha=alpha, beta=beta, k=k)

    def add_padding_nd(self, input: ITensor, pre_padding: Sizes, post_padding: Sizes) -> Any:
        return self._add(
            "PADDING", [input], pre_padding_nd=pre_padding, post_padding_nd=post_padding
        )

    def add_resize(self, input: ITensor) -> Any:
        return self._add("RESIZE", [input])

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> Any:
        return self._add("GRID_SAMPLE", [input, grid])

    def add_activation(self, input: ITensor, type: kinds.ActivationType) -> Any:
        return self._add("ACTIVATION", [input], type=type)

    def add_unary(self, input: ITensor, op: kinds.UnaryOperation) -> Any:
        return self._add("UNARY", [input], op=op)

    def add_elementwise(
        self, input1: ITensor, input2: ITensor, op: kinds.ElementWiseOperation
    ) -> Any:
        return self._add("ELEMENTWISE", [input1, input2], op=op)

    def add_scale(
        self,
        input: ITensor,
        mode: kinds.ScaleMode,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
    ) -> Any:
        return self._add("SCALE", [input], mode=mode, shift=shift, scale=scale, power=power)

    def add_scale_nd(
        self,
        input: ITensor,
        mode: kinds.ScaleMode,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int = 0,
    ) -> Any:
        return self._add(
            "SCALE",
            [input],
            mode=mode,
            shift=shift,
            scale=scale,
            power=power,
            channel_axis=channel_axis,
        )

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> Any:
        return self._add("PARAMETRIC_RELU", [input, slopes])

    def add_select(self, condition: ITensor, then_input: ITensor, else_input: ITensor) -> Any:
        return self._add("SELECT", [condition, then_input, else_input])

    def add_matrix_multiply(
        self,
        input0: ITensor,
        op0: kinds.MatrixOperation,
        input1: ITensor,
        op1: kinds.MatrixOperation,
    ) -> Any:
        return self._add("MATRIX_MULTIPLY", [input0, input1], op0=op0, op1=op1)

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> Any:
        return self._add("EINSUM", inputs, equation=equation)

    def add_identity(self, input: ITensor) -> Any:
        return self._add("IDENTITY", [input])

    def add_cast(self, input: ITensor, to_type: DataType) -> Any:
        return self._add("CAST", [input], to_type=to_type)

    def add_quantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.INT8
    ) -> Any:
        return self._add("QUANTIZE", [input, scale], to_type=output_type)

    def add_dequantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.FLOAT
    ) -> Any:
        return self._add("DEQUANTIZE", [input, scale], to_type=output_type)

    def add_softmax(self, input: ITensor) -> Any:
        return self._add("SOFTMAX", [input])

    def add_reduce(
        self, input: ITensor, op: kinds.ReduceOperation, axes: int, keep_dims: bool
    ) -> Any:
        return self._add("REDUCE", [input], op=op, axes=axes, keep_dims=keep_dims)

    def add_topk(
        self,
        input: ITensor,
        op: kinds.TopKOperation,
        k: int,
        axes: int,
        indices_type: DataType = DataType.INT32,
    ) -> Any:
        return self._add("TOPK", [input], op=op, k=k, axes=axes, indices_type=indices_type)

    def add_normalization(
        self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int
    ) -> Any:
        return self._add("NORMALIZATION", [input, scale, bias], axes=axesMask)

    def add_constant(self, shape: Sizes, weights: Any) -> Any:
        return self._add("CONSTANT", [], shape=shape, weights=weights)

    def add_shape(self, input: ITensor) -> Any:
        return self._add("SHAPE", [input])

    def add_fill(
        self, shape: Sizes, op: kinds.FillOperation, output_type: DataType = DataType.FLOAT
    ) -> Any:
        return self._add("FILL", [], shape=shape, operation=op, to_type=output_type)

    def add_concatenation(self, inputs: Sequence[ITensor]) -> Any:
        return self._add("CONCATENATION", inputs)

    def add_shuffle(self, input: ITensor) -> Any:
        return self._add("SHUFFLE", [input])

    def add_squeeze(self, input: ITensor, axes: ITensor) -> Any:
        return self._add("SQUEEZE", [input, axes])

    def add_unsqueeze(self, input: ITensor, axes: ITensor) -> Any:
        return self._add("UNSQUEEZE", [input, axes])

    def add_slice(self, input: ITensor, start: Sizes, shape: Sizes, stride: Sizes) -> Any:
        return self._add("SLICE", [input], start=start, shape=shape, stride=stride)

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> Any:
        return self._add("GATHER", [input, indices], axis=axis)

    def add_gather_v2(self, input: ITensor, indices: ITensor, mode: kinds.GatherMode) -> Any:
        return self._add("GATHER", [input, indices], mode=mode)

    def add_scatter(
        self, data: ITensor, indices: ITensor, updates: ITensor, mode: kinds.ScatterMode
    ) -> Any:
        return self._add("SCATTER", [data, indices, updates], mode=mode)

    def add_one_hot(self, indices: ITensor, values: ITensor, depth: ITensor, axis: int) -> Any:
        return self._add("ONE_HOT", [indices, values, depth], axis=axis)

    def add_non_zero(self, input: ITensor, indices_type: DataType = DataType.INT32) -> Any:
        return self._add("NON_ZERO", [input], indices_type=indices_type)

    add_convolution = add_convolution_nd
    add_deconvolution = add_deconvolution_nd
    add_normalization_v2 = add_normalization
    add_padding = add_padding_nd
    add_pooling = add_pooling_nd
