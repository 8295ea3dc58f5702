"""The page of `ingot inspect --html`, as a browser shows it, and the trace of `ingot bench`."""

import json
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from support import blocks
from support.command import ingot_error, run_ingot

MARKUP = "</script><img onerror=document.body.remove()><!-- REPORT_DATA &amp; \u2028"


class Page(HTMLParser):
    """The document after its scripts have run."""

    def __init__(self, path, action=""):
        super().__init__()
        self.tags, self.rows, self.headings, self._text = [], [], [], ""
        if shutil.which("chromium") is None:
            pytest.skip("there is no Chromium")
        copy = path.with_name("acted.html")
        copy.write_text(f"{path.read_text()}<script>{action}</script>")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
        flags += [f"--user-data-dir={path.parent / 'profile'}", "--enable-logging=stderr"]
        command = ["chromium", *flags, "--no-proxy-server", "--dump-dom", copy.as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        assert "CONSOLE" not in result.stderr
        self.feed(result.stdout)
        del self.rows[0]

    def handle_starttag(self, tag, attributes):
        assert not {"src", "href"} & dict(attributes).keys()
        self.tags.append(tag)
        self._text = ""
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self._text += data

    def handle_endtag(self, tag):
        if tag == "td":
            self.rows[-1].append(self._text)
        if tag == "h2":
            self.headings.append(self._text)


def test_each_step_is_shown_with_its_time_and_names_stay_text(tmp_path, g):
    x = g.input(1, 8, 16, 16, name=MARKUP)
    inner = g.Relu(g.Conv(x, g.weights(8, 8, 3, 3), pads=[1] * 4, name=MARKUP))
    model = g.save(tmp_path / "m.onnx", g.Softmax(g.Conv(inner, g.weights(8, 8, 1, 1)) + inner))
    path = tmp_path / "report.html"
    described = run_ingot("inspect", model, "--device=cpu", "--html", path, "--json").stdout
    steps = json.loads(described)["steps"]
    page = Page(path)
    assert [row[1] for row in page.rows] == [step["name"] for step in steps]
    number = [step["operators"] for step in steps].index(["Conv", "Relu"])
    _, name, operators, tactic, precision, time, distance = page.rows[number]
    assert (name, operators, precision) == (MARKUP, "Conv Relu", "float32")
    assert tactic in steps[number]["tactics"]
    assert time.endswith("s") and float(distance.removesuffix("×")) > 0
    assert steps[number + 1]["reads"] == [number]
    assert {"Time by kind of step", "Roofline", "Memory over the run"} <= set(page.headings)
    assert "img" not in page.tags


def test_one_of_two_thousand_steps_can_be_found(tmp_path, g):
    x = g.input(4)
    for number in range(2000):
        x = g.Softmax(x, name=f"layer.{number}.norm")
    model = g.save(tmp_path / "m.onnx", x)
    run_ingot("inspect", model, "--device=cpu", "-O0", "--html", tmp_path / "report.html")
    search = """
        const box = document.querySelector("input");
        box.value = "softmax LAYER.199";
        box.dispatchEvent(new Event("input"));
        document.querySelector("tbody tr:last-child").dispatchEvent(new Event("focus"));
    """
    page = Page(tmp_path / "report.html", search)
    assert [int(row[0]) for row in page.rows] == [199, *range(1990, 2000)]
    assert page.headings[-1] == "layer.1999.norm"
    assert page.tags.count("circle") == 2000


@pytest.mark.usefixtures("nvrtc")
def test_an_engine_for_an_absent_gpu_is_shown_without_times(tmp_path, g):
    model = g.save(tmp_path / "m.onnx", g.Relu(g.input(2)))
    run_ingot("build", model, "--device=cuda", "--arch=sm_90", "-O0", "-o", tmp_path / "m.engine")
    path = tmp_path / "report.html"
    result = run_ingot("inspect", tmp_path / "m.engine", "--html", path, hide_gpus=True)
    assert "The steps were not timed" in result.stderr
    assert [row[2:] for row in Page(path).rows] == [["Relu", "generated", "float32", "", ""]]


def test_the_model_is_not_overwritten(tmp_path, g):
    model = g.save(tmp_path / "m.onnx", g.Relu(g.input(2)))
    assert "it is the file being read" in ingot_error("inspect", model, "--html", model)
    assert "it is the file being read" in ingot_error("bench", model, "--trace", model)


def test_a_trace_holds_the_steps_end_to_end(tmp_path, g):
    model = g.save(tmp_path / "m.onnx", *blocks.encoder(g))
    options = ["-O0", "--duration=0", "--steps", "--json", "--trace", tmp_path / "trace.json"]
    steps = json.loads(run_ingot("bench", model, "--device=cpu", *options).stdout)["steps"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["name"] for span in spans] == [step["name"] for step in steps]
    end = spans[-1]["ts"] + spans[-1]["dur"]
    assert end == pytest.approx(1e3 * sum(step["ms"] for step in steps))
