"""The precision "mixed" from end to end. search_test.cpp checks its choices on made-up timings."""

import ingot
import numpy as np
import pytest

from support.command import run_ingot
from support.networks import classifier, relative_error, samples
from support.targets import CPU


def mixed(model, data, device="cpu", **options):
    return ingot.build(model, device, "mixed", opt_level=0, calibration_data=data, **options)


def chosen_point(engine):
    search = engine.inspect()["precision_search"]
    return search["curve"][search["chosen"]]


def test_the_report_has_each_layer_and_the_curve(exact_target, g, tmp_path):
    engine = mixed(classifier(g), samples(g, 8), exact_target.device, latency_factor=1.3)
    assert chosen_point(engine)["latency_factor"] <= 1.3
    engine.save(tmp_path / "e")
    report = ingot.load(tmp_path / "e").inspect()
    layers, curve = report["quantization"]["layers"], report["precision_search"]["curve"]
    assert all(layer["sensitivity"] >= 0 and layer["ms_wide"] > 0 for layer in layers)
    assert {point["layers_in_8_bits"] for point in curve} >= {0, len(layers)}
    narrow, wide = (pick(curve, key=lambda point: point["layers_in_8_bits"]) for pick in (max, min))
    assert (wide["top_1_agreement"], wide["cosine"]) == pytest.approx((1, 1), abs=1e-4)
    assert 0.9 < narrow["cosine"] < wide["cosine"]
    assert "Sensitivity" in run_ingot("inspect", tmp_path / "e").stdout


def test_max_error_holds_on_unseen_inputs(g):
    model, feed = classifier(g), g.feed(n=32)
    engine = mixed(model, samples(g, 64), max_error=0.004)
    assert chosen_point(engine)["error"] <= 0.004
    assert relative_error(engine.run(feed)["y"], CPU.build(model).run(feed)["y"]) < 0.006


def test_small_scores_do_not_hide_behind_large_boxes(g):
    x = g.input("n", 32)
    boxes = g.MatMul(x, g.weights(32, 4), name="boxes") + 1e4
    scores = g.MatMul(g.Tanh(x), g.weights(32, 8), name="scores")
    engine = mixed(g.model(y=g.Concat(boxes, scores, axis=1)), samples(g, 64), max_error=1e-3)
    layers = {layer["name"]: layer for layer in engine.inspect()["quantization"]["layers"]}
    assert layers["scores"]["precision"] == "wide"
    assert layers["scores"]["sensitivity"] > 1e-3 > layers["boxes"]["sensitivity"]


def test_the_users_metric_decides(g):
    def largest_difference(expected, actual):
        return 1000 * np.abs(expected["y"] - actual["y"]).max()

    engine = mixed(classifier(g), samples(g, 4), error_metric=largest_difference, max_error=1e9)
    assert max(point["error"] for point in engine.inspect()["precision_search"]["curve"]) > 1


def test_a_budget_that_cannot_be_met_says_what_can(g):
    with pytest.raises(ingot.Error, match="cannot be met: the least error that was found is"):
        mixed(classifier(g), samples(g, 4), max_error=1e-7, layer_precisions={"head": "8-bit"})


def test_one_timing_cache_gives_one_file(g, cache):
    model, data = classifier(g), samples(g, 8)
    files = {mixed(model, data).to_bytes()}
    (cache.parent / "timings").write_text(run_ingot("cache", "export").stdout)
    for _ in range(2):
        run_ingot("cache", "clear")
        run_ingot("cache", "import", cache.parent / "timings")
        files.add(mixed(model, data).to_bytes())
    assert len(files) == 1
