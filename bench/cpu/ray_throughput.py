"""Rows a second through Ray Data and through `ingot serve --ray`, beside a plain loop."""

import logging
import os
import sys
from pathlib import Path

from ingot.ray import Predictor
from ingot.ray._private_cluster import private_environment

from bench.cpu.serving import BATCH, ROW, plain_loop, rate, saved_resnet, served
from bench.harness import common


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
    with saved_resnet(__doc__) as (engine, path, count):
        os.environ.update(private_environment(path.parent))
        loop = plain_loop(engine, count)
        rates = {
            "Loop": loop,
            "Ray Data": ray_data(path, count),
            "Served": served(path, count, "--ray"),
        }
    rows = [[way, f"{found:.1f}", f"{found / loop:.2f}x"] for way, found in rates.items()]
    print(common.markdown_table(["ResNet-18", "Rows a second", "Of the loop"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
