"""The parser that reads an ONNX model into a network."""

import os
from collections.abc import Callable
from typing import Any

from .. import _arguments, _core
from .._core import Error
from ._logger import ILogger, Severity
from ._members import Offered
from ._network import INetworkDefinition
from ._types import ErrorCode, OnnxParserFlag, at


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
    """Ingot has only its own InstanceNormalization, so the flags change nothing."""

    flags = 1 << OnnxParserFlag.NATIVE_INSTANCENORM

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network, self._logger = network, logger
        self._errors: list[ParserError] = []

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags >> flag & 1)

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> Any:
        return at(self._errors, index)

    def clear_errors(self) -> None:
        self._errors.clear()

    def parse(self, model: Any, path: str | None = None) -> bool:
        """`path` only says where external weights lie. They are read now."""

        def read(network: _core.TrtNetwork) -> None:
            folder = None if path is None else os.path.dirname(_arguments.path("the path", path))
            network.parse(bytes(model), folder)

        return self._parse(read)

    def parse_from_file(self, model: str) -> bool:
        return self._parse(lambda network: network.parse_file(_arguments.path("the model", model)))

    def _parse(self, read: Callable[[_core.TrtNetwork], None]) -> bool:
        network = self._network
        if network.has_implicit_batch_dimension and not network.num_inputs and not len(network):
            network._start(has_implicit_batch=False)
        try:
            read(network._core)
        except Error as error:
            self._errors.append(ParserError(str(error)))
            self._logger.log(Severity.ERROR, str(error))
            return False
        return True
