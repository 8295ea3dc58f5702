"""A short way to write ONNX models: `g = Graph(); g.model(g.Relu(g.input(2, "n")) + 1.0)`."""

import functools
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operator(op_type, is_reflected=False):
    def apply(value, other):
        operands = (other, value) if is_reflected else (value, other)
        return value.graph.node(op_type, *operands)

    return apply


@dataclass(frozen=True)
class Value:
    graph: "Graph"
    name: str

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__ = _operator("Div")
    __matmul__ = _operator("MatMul")
    __pow__ = _operator("Pow")


class Graph:
    """Any capitalised method adds that operator. Python floats are float32, and ints int64."""

    def __init__(self, opset=18, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes = []
        self.constants = []
        self._inputs = {}

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return functools.partial(self.node, op_type)

    def input(self, *shape, dtype=np.float32, name=None, make=None):
        """A string in `shape` is a dynamic size. `make(shape)` replaces the random content."""
        name = name or f"x{len(self._inputs) or ''}"
        self._inputs[name] = (shape, np.dtype(dtype), make)
        return Value(self, name)

    def given(self, content, dtype=np.float32, name=None):
        """An input that is always fed `content`."""
        array = np.asarray(content, dtype)
        return self.input(*array.shape, dtype=dtype, name=name, make=lambda _: array)

    def constant(self, content, dtype=None):
        array = np.asarray(content, dtype)
        if dtype is None and not isinstance(content, np.ndarray | np.generic):
            kind = array.dtype.kind if array.size else "i"
            array = array.astype({"f": np.float32, "i": np.int64, "b": bool}[kind])
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def weights(self, *shape, scale=0.5):
        return self.constant(scale * self.random.standard_normal(shape), np.float32)

    def positive(self, *shape):
        return self.constant(self.random.uniform(0.5, 1.5, shape), np.float32)

    def node(self, op_type, *inputs, outputs=None, name=None, **attributes):
        """Returns one value, or a list of them if `outputs` gives their number."""
        stem = f"{op_type.lower()}{len(self.nodes)}"
        results = [stem] if outputs is None else [f"{stem}_{i}" for i in range(outputs)]
        names = [self._name_of(operand) for operand in inputs]
        self.nodes.append(helper.make_node(op_type, names, results, name or stem, **attributes))
        values = [Value(self, result) for result in results]
        return values[0] if outputs is None else values

    def cast(self, value, dtype):
        return self.Cast(value, to=onnx_type(dtype))

    def size(self, value, axis):
        """One size of `value`, as a list of one element."""
        return self.Unsqueeze(self.Gather(self.Shape(value), axis), [0])

    def model(self, *outputs, **named_outputs):
        nodes = self.nodes + [
            helper.make_node("Identity", [value.name], [name])
            for name, value in named_outputs.items()
        ]
        inputs = [
            helper.make_tensor_value_info(name, onnx_type(dtype), shape)
            for name, (shape, dtype, _) in self._inputs.items()
        ]
        names = [value.name for value in outputs] + list(named_outputs)
        results = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(nodes, "test", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(name, 1) for name in {n.domain for n in nodes} - {""}]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feed(self, **sizes):
        """Seeded inputs, with the given dynamic sizes. Those not given are 3."""
        arrays = {}
        for name, (declared, dtype, make) in self._inputs.items():
            shape = [sizes.get(size, 3) if isinstance(size, str) else size for size in declared]
            if make is not None:
                content = make(shape)
            elif dtype.kind == "f":
                content = self.random.standard_normal(shape)
            else:
                content = self.random.integers(0, 2 if dtype.kind == "b" else 10, shape)
            arrays[name] = np.asarray(content).astype(dtype)
        return arrays

    def save(self, path, *outputs, **named_outputs):
        onnx.save(self.model(*outputs, **named_outputs), path)
        return path

    def _name_of(self, operand):
        if operand is None:
            return ""
        return (operand if isinstance(operand, Value) else self.constant(operand)).name
