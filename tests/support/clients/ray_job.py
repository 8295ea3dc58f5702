"""Runs an engine over rows on two Ray nodes, and kills a worker in the middle of the job."""

import os
import signal
import sys
from pathlib import Path

import ingot
import numpy as np
import ray
from ingot.ray import Predictor
from ray.cluster_utils import Cluster

ROWS = 2000
engine, marker = ingot.load(sys.argv[1]), Path(sys.argv[2])


class Mortal(Predictor):
    def __call__(self, batch):
        if ROWS // 2 in batch["id"] and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        node = ray.get_runtime_context().get_node_id()
        return {**super().__call__(batch), "node": np.full(len(batch["id"]), node)}


def with_inputs(batch):
    return {**batch, "x": np.float32(np.sin(batch["id"][:, None] + np.arange(4)))}


cluster = Cluster()
try:
    for _ in range(2):
        cluster.add_node(num_cpus=2, object_store_memory=100 << 20, include_dashboard=False)
    ray.init(cluster.address)
    rows = ray.data.range(ROWS, override_num_blocks=40).map_batches(with_inputs).materialize()
    results = rows.map_batches(
        Mortal,
        fn_constructor_args=[engine],
        batch_size=50,
        num_cpus=1.5,  # So a node holds one.
        compute=ray.data.ActorPoolStrategy(size=2, max_tasks_in_flight_per_actor=1),
    ).take_all()
finally:
    ray.shutdown()
    cluster.shutdown()

results.sort(key=lambda row: row["id"])
assert marker.exists()
assert [row["id"] for row in results] == list(range(ROWS))
assert len({row["node"] for row in results}) == 2
expected = engine.run({"x": with_inputs({"id": np.arange(ROWS)})["x"]})["y"]
np.testing.assert_allclose([row["y"] for row in results], expected, atol=1e-5)
