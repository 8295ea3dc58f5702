"""Checks Ingot against ONNX Runtime on the zoo: both exports, several sizes, save and reload."""

import argparse
import functools
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ingot
import torch

from bench.harness import checks, common
from bench.harness.common import Arrays
from bench.models import zoo

SIZES = [(1, 128), (3, 37), (2, 200)]  # Batch and length; image models use only the batch.
COLUMNS = [*(f"{batch}x{length}" for batch, length in SIZES), "Reload", "Device"]


@dataclass
class Report:
    cells: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, column: str) -> Iterator[None]:
        """Records a failure and lets the other checks go on."""
        try:
            yield
        except Exception as error:
            self.cells.setdefault(column, "FAILED")
            self.failures.append(f"{column}: {common.describe(error)}")


def require_same_after_reload(engine: Any, runs: list[tuple[Arrays, Arrays]], threads: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "model.engine")
        engine.save(path)
        reloaded = ingot.load(path, threads=threads)
        for inputs, before in runs:
            after = reloaded.run(inputs)
            for name, values in before.items():
                if after[name].tobytes() != values.tobytes():
                    raise ValueError(f"{name} {values.shape} differs after reloading")


def check(name: str, exporter: str, args: argparse.Namespace, threads: int) -> Report:
    torch.set_num_threads(threads)
    path = zoo.export(args.zoo, name, exporter)
    engine = ingot.build(
        str(path),
        device=args.device,
        precision=args.precision,
        opt_level=args.opt_level,
        threads=threads,
        vendor_kernels=not args.no_vendor_kernels,
    )
    run_reference = checks.onnx_runtime(path, threads)
    model = functools.cache(lambda: zoo.build_model(name))

    def fp16_peer(inputs: Arrays) -> Arrays:
        return checks.pytorch_fp16(name, model(), inputs)

    report = Report()
    runs = []
    for batch, length in SIZES:
        column = f"{batch}x{length}"
        with report.attempt(column):
            inputs = zoo.sample_inputs(name, batch, length)
            outputs = engine.run(inputs)
            runs.append((inputs, outputs))
            reference = checks.Reference(
                run_reference(inputs), args.precision, functools.partial(fp16_peer, inputs)
            )
            report.cells[column] = str(reference.judge(outputs))
            reference.require(outputs)
    with report.attempt("Reload"):
        require_same_after_reload(engine, runs, threads)
        report.cells["Reload"] = "same bits" if runs else "skipped"
    with report.attempt("Device"):
        checks.require_on_device(engine)
        report.cells["Device"] = engine.device
    return report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    checks.add_engine_options(parser)
    parser.add_argument("--no-vendor-kernels", action="store_true")
    parser.add_argument("--opt-level", type=int, choices=[0, 1, 2], default=1)
    zoo.add_models_option(parser)
    parser.add_argument("--relatives", action="store_true", help="add the zoo's relatives")
    zoo.add_exporter_option(parser)
    common.add_zoo_option(parser)
    parser.add_argument("--jobs", type=common.positive, default=1, help="parallel processes")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    names = dict.fromkeys(args.models + (zoo.RELATIVES if args.relatives else []))
    cases = [(name, exporter) for name in names for exporter in zoo.chosen_exporters(args)]
    threads = common.threads_each(min(args.jobs, len(cases)))

    rows = []
    failed = 0
    with common.private_cache():
        futures = common.run_isolated(check, [(*case, args, threads) for case in cases], args.jobs)
        for (name, exporter), future in zip(cases, futures, strict=True):
            error = future.exception()
            report = Report(failures=[common.describe(error)]) if error else future.result()
            common.log(f"{name} ({exporter}): {'; '.join(report.failures) or 'ok'}")
            cells = [report.cells.get(column, "skipped") for column in COLUMNS]
            rows.append([name, exporter, *cells, "FAILED" if report.failures else "ok"])
            failed += bool(report.failures)

    print(f"Relative L2 error against ONNX Runtime and its limit, {args.precision.upper()}.")
    print("The worst output is shown for each batch x length; images have no length.\n")
    print(common.markdown_table(["Model", "Export", *COLUMNS, "Result"], rows))
    print(f"\n{len(cases) - failed} of {len(cases)} passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
