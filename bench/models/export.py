"""Exports architectures of the catalogue to ONNX."""

import argparse
import contextlib
import functools
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from bench.harness.common import describe, log
from bench.models import catalogue, zoo
from bench.models.catalogue.architecture import Architecture

PRODUCTS = ["addmm", "baddbmm", "bmm", "mm", "_scaled_dot_product_flash_attention_for_cpu"]


def _zero_results(op: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(Tensor, lambda x: x.detach().to("meta"), (args, kwargs))
    return tree_map_only(Tensor, lambda x: torch.zeros_like(x, device="cpu"), op(*args, **kwargs))


@contextlib.contextmanager
def _without_arithmetic() -> Iterator[None]:
    """Makes the costly CPU kernels give zeros. The TorchScript tracer needs only their shapes."""
    aten = torch.ops.aten
    with torch.library._scoped_library("aten", "IMPL") as library, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About replacing kernels.
        for name in PRODUCTS:
            library.impl(name, functools.partial(_zero_results, getattr(aten, name).default), "CPU")
        # Its further arguments are flags for cuDNN.
        library.impl("_convolution", lambda *a: _zero_results(aten.convolution, *a[:9]), "CPU")
        yield


def export(
    entry: Architecture, model: nn.Module, sizes: Mapping[str, int], path: Path, is_dynamic: bool
) -> None:
    """Writes `entry`'s `model` for these sizes, or with those left open that its users leave."""
    axes = entry.dynamic_axes() if is_dynamic else {name: {} for name in entry.inputs}
    if is_dynamic and "batch" in entry.dynamic:
        sizes = {**sizes, "batch": 2}  # A batch of 1 would be taken for a constant.
    options: dict[str, Any]
    if entry.exporter == "dynamo":
        options = {"dynamo": True, "external_data": True}
        if any(axes.values()):
            options["dynamic_shapes"] = (tuple(axes.values()),)
    else:
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    options["output_names"] = entry.output_names()
    is_traced = entry.exporter == "torchscript"
    with torch.no_grad(), _without_arithmetic() if is_traced else contextlib.nullcontext():
        zoo.write_onnx(model, entry.sample_inputs(sizes), path, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    catalogue.add_options(parser, default="all")
    parser.add_argument("--dynamic", action="store_true", help="leave open what users leave open")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    status = 0
    for entry in catalogue.chosen(args):
        path = args.out / f"{entry.name}{'_dynamic' * args.dynamic}.{entry.exporter}.onnx"
        try:
            export(entry, entry.build(args.form), entry.sizes_of(args.form), path, args.dynamic)
            print(f"wrote {path}", flush=True)
        except Exception as error:
            log(f"{entry.name} failed: {describe(error)}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
