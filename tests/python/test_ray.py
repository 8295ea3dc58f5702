"""Ray Data and `ingot serve`, on clusters that these tests start and that keep to this machine."""

import http.client
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
import pytest
from ingot.ray import Predictor
from ingot.ray._private_cluster import private_environment

from support.graphs import Graph

pytest.importorskip("ray.serve")
pytestmark = pytest.mark.xdist_group("ray")

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
MAX_QUEUE = 12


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


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """Of a server that looks rows up in TABLE, and waits long enough for requests to meet."""
    g = Graph()
    path = tmp_path_factory.mktemp("served") / "table.onnx"
    ids = g.input("n", dtype=np.int64, name="ids")
    path.write_bytes(g.model(rows=g.Gather(TABLE, ids)).SerializeToString())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--port {port} --batch-wait-ms 700 --max-queue {MAX_QUEUE} --max-bytes 100000"
    command = ["ingot", "serve", path, "--device", "cpu", *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert f"http://127.0.0.1:{port}/v2/models/table\n" in iter(server.stdout.readline, "")
            yield port
        finally:
            server.terminate()
        assert server.wait(90) == 0


def ask(port, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET" if body is None else "POST", f"/v2/{path}", body)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def request(ids, **changes):
    tensor = {"name": "ids", "datatype": "INT64", "shape": [len(ids)], "data": ids}
    return json.dumps({"inputs": [tensor | changes]})


def ask_at_once(port, bodies):
    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(lambda body: ask(port, "models/table/infer", body), bodies))


@pytest.mark.parametrize("is_binary", [True, False])
def test_tritonclient(port, is_binary):
    triton = pytest.importorskip("tritonclient.http")
    with triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("table") and not client.is_model_ready("other")
        described = client.get_model_metadata("table")["inputs"]
        assert described == [{"name": "ids", "datatype": "INT64", "shape": [-1]}]
        ids = triton.InferInput("ids", [2], "INT64")
        ids.set_data_from_numpy(np.array([3, 1]), binary_data=is_binary)
        wanted = [triton.InferRequestedOutput("rows", binary_data=is_binary)]
        result = client.infer("table", [ids], outputs=wanted)
    np.testing.assert_array_equal(result.as_numpy("rows"), TABLE[[3, 1]])


def test_requests_are_joined(port):
    def executions():
        return ask(port, "models/table/stats")[1]["model_stats"][0]["execution_count"]

    before = executions()
    answers = ask_at_once(port, [request([row]) for row in range(8)])
    assert [body["outputs"][0]["data"] for _, body in answers] == TABLE[:8].tolist()
    assert executions() - before < 8


def test_bad_requests_do_not_fail_their_batch_mates(port):
    bad = [request([99]), request([1], name="x"), request([1], shape=[2]), request([0.5]), "{"]
    answers = ask_at_once(port, [request([2]), *bad, request([1] * 40000), request([4])])
    assert [status for status, _ in answers] == [200, 400, 400, 400, 400, 400, 413, 200]
    assert "out of range" in answers[1][1]["error"]
    assert answers[-1][1]["outputs"][0]["data"] == TABLE[4].tolist()


def test_overload_is_turned_away_and_passes(port):
    statuses = [status for status, _ in ask_at_once(port, [request([1])] * 4 * MAX_QUEUE)]
    assert set(statuses) == {200, 503}
    assert ask(port, "models/table/infer", request([1]))[0] == 200
