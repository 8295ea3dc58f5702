"""`ingot serve`, in one process and on a private Ray cluster. Each test starts its own servers."""

import contextlib
import http.client
import json
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.command import ingot_error
from support.graphs import Graph
from support.targets import CPU

psutil = pytest.importorskip("psutil")
prometheus = pytest.importorskip("prometheus_client.parser")
pytest.importorskip("starlette")
pytest.importorskip("uvicorn")
pytestmark = pytest.mark.xdist_group("ray")

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
MAX_QUEUE = 12


def lookup_model(table):
    g = Graph()
    return g.model(rows=g.Gather(table, g.input("n", dtype=np.int64, name="ids")))


@contextlib.contextmanager
def serving(paths, flags=""):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["ingot", "serve", *paths, "--device", "cpu", "--port", str(port), *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            for path in paths:
                address = f"http://127.0.0.1:{port}/v2/models/{path.stem}\n"
                assert address in iter(server.stdout.readline, "")
            yield port, psutil.Process(server.pid)
        finally:
            server.terminate()
        assert server.wait(90) == 0


@pytest.fixture(scope="module", params=["", "--ray"], ids=["one-process", "ray"])
def port(request, tmp_path_factory):
    """Of a server with a lookup and a negation. It waits long enough for requests to meet."""
    if request.param:
        pytest.importorskip("ray.serve")
    folder, g = tmp_path_factory.mktemp("served"), Graph()
    (folder / "table.onnx").write_bytes(lookup_model(TABLE).SerializeToString())
    paths = [folder / "table.onnx", g.save(folder / "negate.onnx", y=g.Neg(g.input("n")))]
    flags = f"{request.param} --batch-wait-ms 700 --max-queue {MAX_QUEUE} --max-bytes 100000"
    with serving(paths, flags) as (port, _):
        yield port


@pytest.fixture
def engine_path(tmp_path):
    CPU.build(lookup_model(TABLE)).save(tmp_path / "table.engine")
    return tmp_path / "table.engine"


def fetch(port, path, body=None):
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    ) as connection:
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()


def ask(port, path, body=None):
    status, content = fetch(port, f"/v2/{path}", body)
    return status, json.loads(
        content, parse_constant=lambda word: pytest.fail(f"{word} is no JSON")
    )


def metric(port, name, **labels):
    families = prometheus.text_string_to_metric_families(fetch(port, "/metrics")[1].decode())
    samples = [sample for family in families for sample in family.samples]
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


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
        configured = client.get_model_config("table")["output"]
        assert configured == [{"name": "rows", "data_type": "TYPE_FP32", "dims": [-1, 4]}]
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


def test_numbers_that_json_lacks_are_strings(port):
    body = request([1.5, "NaN", "Infinity", "-Infinity"], name="x", datatype="FP32")
    data = ask(port, "models/negate/infer", body)[1]["outputs"][0]["data"]
    assert data == [-1.5, "NaN", "-Infinity", "Infinity"]
    assert ask(port, "models/negate/infer", request(["1.5"], name="x", datatype="FP32"))[0] == 400


def test_metrics_count_by_model_and_status(port):
    def counts():
        requests = [metric(port, "ingot_requests_total", model="table", status=s) for s in statuses]
        return np.array([*requests, metric(port, "ingot_request_seconds_count", model="table")])

    statuses = ("200", "400")
    before = counts()
    ask_at_once(port, [request([1]), request([2]), "{"])
    assert (counts() - before).tolist() == [2, 1, 2]
    assert metric(port, "ingot_held_requests", model="table") == 0


def test_stalled_uploads_take_no_place_in_the_queue(port):
    with contextlib.ExitStack() as connections:
        for _ in range(2 * MAX_QUEUE):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connections.callback(connection.close)
            connection.request("POST", "/v2/models/table/infer", b"{", {"Content-Length": "1000"})
        assert ask(port, "health/ready")[0] == 200
        assert ask(port, "models/table/infer", request([1]))[0] == 200


def test_one_process_listens_on_one_socket_and_gives_long_results(engine_path):
    with serving([engine_path], "--replicas 2") as (port, server):
        ids = [i % 10 for i in range(40000)]
        for _, body in ask_at_once(port, [request(ids)] * 3):
            assert body["outputs"][0]["data"] == TABLE[ids].ravel().tolist()
        assert server.children() == []
        listening = [c.laddr for c in server.net_connections() if c.status == psutil.CONN_LISTEN]
        assert listening == [("127.0.0.1", port)]


def test_a_new_file_is_taken_up_and_a_broken_one_is_not(engine_path, tmp_path):
    CPU.build(lookup_model(-TABLE)).save(tmp_path / "new")
    seen = []

    def has_reloaded(outcome):
        for status, body in ask_at_once(port, [request([1])] * 4):
            assert status == 200
            seen.append(body["outputs"][0]["data"][0])
        return metric(port, "ingot_reloads_total", model="table", outcome=outcome) > 0

    with serving([engine_path]) as (port, _):
        engine_path.write_bytes(engine_path.read_bytes()[:100])
        wait_until(lambda: has_reloaded("failed"))
        assert set(seen) == {4}
        shutil.copyfile(tmp_path / "new", engine_path)
        wait_until(lambda: has_reloaded("loaded") and seen[-1] == -4)


def test_wrong_starts_are_explained(engine_path, tmp_path):
    assert "both be called" in ingot_error("serve", engine_path, tmp_path / "table.onnx")
    assert "--name is for one" in ingot_error("serve", engine_path, "other", "--name", "m")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "cannot listen" in ingot_error("serve", engine_path, "--port", port)
    assert "absent.engine" in ingot_error("serve", tmp_path / "absent.engine", "--port", port)
