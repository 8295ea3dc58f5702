"""Rewrites the table of docs/operators.md from the registry. It needs NVRTC and onnx 1.24.

To see where an operator runs, it builds some of ONNX's cases for that operator for a GPU.
"""

import collections
import logging
import re
import warnings
from pathlib import Path

import ingot
import numpy as np
import onnx
from ingot import _core
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
CASES_EACH = 4
HEADING = "| Operator | Domain | In a GPU engine |\n"
PLACES = {
    frozenset({False}): "GPU",
    frozenset({False, True}): "GPU; host for some types or modes",
    frozenset({True}): "Host",
    frozenset(): "Not checked",
}


def models_by_operator() -> dict[str, list[onnx.ModelProto]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose.
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    models = collections.defaultdict(list)
    for case in cases:
        model = case.model
        if not model or not case.data_sets or len(model.graph.node) > 1 or "expanded" in case.name:
            continue
        # In real models, axes, bounds and weights are constants.
        for value, array in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[1:]:
            if isinstance(array, np.ndarray | np.generic) and value.type.HasField("tensor_type"):
                model.graph.initializer.append(
                    numpy_helper.from_array(np.asarray(array), value.name)
                )
        models[model.graph.node[0].op_type].append(model)
    return models


def uses_the_host(models: list[onnx.ModelProto]) -> frozenset[bool]:
    answers = set()
    for model in models[:: max(len(models) // CASES_EACH, 1)]:
        try:
            engine = ingot.build(model, "cuda", arch="sm_90", opt_level=0)
        except ingot.Error:
            continue  # The case has a refused type or mode.
        answers.add(any(step["kind"] == "reference" for step in engine.inspect()["steps"]))
    return frozenset(answers)


def main() -> None:
    logging.getLogger("ingot").setLevel(logging.ERROR)  # Each host step would warn.
    models = models_by_operator()
    ingot.build(models["Relu"][0], "cuda", arch="sm_90", opt_level=0)  # Fails without NVRTC.
    rows = []
    for full_name in sorted(_core.supported_operators(), key=lambda name: ("." in name, name)):
        domain, _, name = full_name.rpartition(".")
        place = PLACES[uses_the_host(models[full_name])]
        rows.append(f"| `{name}` | {domain or 'ONNX'} | {place} |\n")
    table = HEADING + "|---|---|---|\n" + "".join(rows)
    PAGE.write_text(re.sub(re.escape(HEADING) + r"(\|.*\n)*", table, PAGE.read_text()))


if __name__ == "__main__":
    main()
