import base64
import io
import subprocess
import sys

import altair as alt
import numpy as np
import pytest
import torch
from conftest import ROOT
from examples import SOLVED
from hand_built import fourier_network
from PIL import Image, ImageColor

import grok_core as grok
from grok_app.charts import circle, colours, comparisons, curves, heatmaps, waves
from grok_app.charts.comparisons import Bar


@pytest.fixture(scope="module")
def figures(mainline):
    task, frequencies = SOLVED[-1]
    network = fourier_network(task, frequencies)
    filters, painted = (
        grok.logit_filters(network),
        colours.frequency_colours(frequencies, frequencies),
    )
    return [
        curves.training_curves(mainline.curves, mainline.record, cursor=1000),
        curves.training_curves(mainline.curves, mainline.record, "accuracy"),
        heatmaps.answers_grid(task, network.scores, task.training_pairs(0.3, 0)),
        heatmaps.input_grid(task, network.scores.confidence, "probability"),
        heatmaps.spectrum_grid(grok.spectrum_2d(network, network.logits)),
        waves.spectrum_bars(grok.embedding_spectrum(network), painted, threshold=0.25),
        waves.removal_bars(filters, painted),
        waves.neuron_scatter(grok.neuron_clusters(network), painted, 15, chosen=3),
        circle.circle_points(grok.embedding_circle(network, 7), painted[7]),
        comparisons.loss_bars([Bar.of_loss("control", colours.NEUTRAL, *filters.random_control)]),
        comparisons.recovery_bars(
            [Bar.of_recovery("key", colours.ACCENT, grok.patching(network, [7]).key)]
        ),
        comparisons.patch_probabilities(grok.patch(network, 1, 2, 3, frequencies)),
    ]


def test_every_figure_is_valid_vega_lite_with_tooltips_and_numbers(figures):
    for figure in figures:
        spec = figure.json_spec()
        parameters = [{key: p[key] for key in p if key != "on"} for p in spec.get("params", [])]
        alt.LayerChart.from_dict(spec | {"params": parameters}, validate=True)
        assert "vegaEmbed" in figure._repr_mimebundle_()["text/html"]
        assert any(isinstance(layer["encoding"].get("tooltip"), list) for layer in spec["layer"])
        assert len(figure.numbers()) > 0


def test_a_heatmap_has_a_across_and_b_up_in_its_picture_tooltips_and_download():
    values = torch.zeros(7, 7)
    values[5, 1] = 1
    figure = heatmaps.input_grid(grok.Task(7), values, "value")
    png = base64.b64decode(figure.tables["picture"]["url"][0].split(",")[1])
    pixels = np.array(Image.open(io.BytesIO(png)).convert("RGBA"))[..., :3]
    assert np.argwhere((pixels == ImageColor.getrgb(colours.VIRIDIS[-1])).all(-1)).tolist() == [
        [5, 5]
    ]
    assert figure.tables["picture"]["text"][0].split(";")[5] == "0 1 0 0 0 0 0"
    assert figure.numbers().query("value == 1").to_numpy().tolist() == [[5, 1, 1]]


def test_a_multiplication_grid_is_reordered_but_keeps_its_labels():
    task = grok.Task(11, "mul")
    numbers = heatmaps.input_grid(task, task.answers.float(), "answer").numbers()
    assert (numbers.a * numbers.b % 11 == numbers.answer).all()
    assert numbers.b[:4].tolist() == [1, 2, 4, 8]


def test_thinning_a_long_curve_keeps_its_ends_and_its_spikes(mainline):
    spiked = {name: curve.clone() for name, curve in mainline.curves.items()}
    spiked["train_loss"][3001] = 9.0
    shown = curves.training_curves(spiked, mainline.record).tables["curves"]
    assert len(shown["step"]) < 1100
    assert (shown["step"][0], shown["step"][-1], shown["train"].max()) == (0, 40_000, 9.0)


def test_a_frequency_keeps_its_colour_whatever_else_is_shown():
    final = (14, 35, 41, 42, 52)
    every = colours.frequency_colours(range(1, 57), final)
    assert colours.frequency_colours([41, 7], final) == {41: every[41], 7: every[7]}
    assert all(list(every.values()).count(every[k]) == 1 for k in final)


def test_the_library_and_the_charts_do_not_import_streamlit():
    modules = ", ".join(
        f"grok_app.charts.{name}"
        for name in ("circle", "comparisons", "curves", "heatmaps", "waves")
    )
    code = f"import sys, grok_core, {modules}; print('streamlit' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"
