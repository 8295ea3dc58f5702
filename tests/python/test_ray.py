"""Ray Data, on a cluster that these tests start and that keeps to this machine."""

import os
import subprocess
import sys
from pathlib import Path

import ingot
import numpy as np
import pytest
from ingot.ray import Predictor
from ingot.ray._private_cluster import private_environment

pytest.importorskip("ray.serve")
pytestmark = pytest.mark.xdist_group("ray")

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)


def linear_engine(**options):
    network = ingot.Network()
    x = network.add_input("x", np.float32, ["n", 4])
    network.add_output("y", network.add("MatMul", x, TABLE.T))
    return ingot.build(network, "cpu", opt_level=0, **options)


@pytest.mark.parametrize("rows", [1, 4, 11])
def test_a_predictor_splits_and_pads_batches(rows):
    predictor = Predictor(linear_engine(shapes={"x": (4, 4)}), columns={"x": "features"})
    x = np.arange(4 * rows, dtype=np.float32).reshape(rows, 4)
    result = predictor({"id": np.arange(rows), "features": x})
    assert list(result) == ["id", "y"]
    np.testing.assert_array_equal(result["y"], x @ TABLE.T)
    with pytest.raises(ingot.Error, match='no column "features"'):
        predictor({"x": x})


def test_each_row_comes_out_once_though_a_worker_is_killed(tmp_path):
    linear_engine().save(tmp_path / "m.engine")
    job = Path(__file__).parents[1] / "support" / "clients" / "ray_job.py"
    command = [sys.executable, job, tmp_path / "m.engine", tmp_path / "killed"]
    subprocess.run(command, env=os.environ | private_environment(tmp_path), check=True, timeout=400)
