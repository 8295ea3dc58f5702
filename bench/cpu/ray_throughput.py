"""Rows a second through Ray Data and through `ingot serve --ray`, beside a plain loop."""

import argparse
import logging
import os
import sys
import tempfile
from pathlib import Path

import ingot
from ingot.ray import Predictor
from ingot.ray._private_cluster import private_environment

from bench.cpu.serving import BATCH, ROW, plain_loop, rate, served
from bench.harness import common
from bench.models import zoo


def ray_data(path: Path, rows: int) -> float:
    """With the start of the workers, and without that of the cluster."""
    import ray

    ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    numbers = ray.data.range(rows, override_num_blocks=rows // (4 * BATCH))
    pictures = numbers.map_batches(lambda batch: {"input": ROW.repeat(len(batch["id"]), axis=0)})
    results = pictures.materialize().map_batches(
        Predictor,
        fn_constructor_args=[str(path)],
        fn_constructor_kwargs={"threads": 1},
        batch_size=BATCH,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=common.cores()),
    )
    try:
        return rate(rows, results.materialize)
    finally:
        ray.shutdown()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=common.positive, default=960)
    common.add_zoo_option(parser)
    args = parser.parse_args()
    with common.private_cache(), tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "resnet18.engine"
        engine = ingot.build(zoo.export(args.zoo, "resnet18"), "cpu", opt_level=0)
        engine.save(path)
        os.environ.update(private_environment(Path(folder)))
        loop = plain_loop(engine, args.rows)
        rates = {
            "Loop": loop,
            "Ray Data": ray_data(path, args.rows),
            "Served": served(path, args.rows, "--ray"),
        }
    rows = [[way, f"{found:.1f}", f"{found / loop:.2f}x"] for way, found in rates.items()]
    print(common.markdown_table(["ResNet-18", "Rows a second", "Of the loop"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
