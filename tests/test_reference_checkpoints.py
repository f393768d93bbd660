"""Files written by other tools, against values that were computed without this library."""

import json

import pytest

import grok_core as grok

WITH_DECAY, WITHOUT_DECAY = "wd_10-1_mod_addition_loss_curve.pth", "mod_addition_no_wd.pth"


def assert_agrees(found, expected, path=""):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_agrees(found[name], value, f"{path}/{name}")
    elif isinstance(expected, float):
        tolerance = {"abs": 0.01} if "patching" in path else {"rel": 0.01, "abs": 0}
        assert found == pytest.approx(expected, **tolerance), path
    else:
        assert found == expected, path


@pytest.mark.parametrize("name", [WITH_DECAY, WITHOUT_DECAY])
def test_the_report_matches(checkpoints, name):
    expected = json.loads((checkpoints / "expected.json").read_text())[name]
    found = json.loads(json.dumps(grok.report(grok.open_run(checkpoints / name))))
    assert_agrees(found, expected)
    assert set(found["clusters"]["without"]) == set(expected["clusters"]["without"])
    if name == WITHOUT_DECAY:
        assert found["train"] is found["test"] is None
        assert found["verdict"]["result"] == "yes"
    else:  # its seed's split, which reproduces the logged losses
        losses = found["train"]["loss"], found["test"]["loss"]
        assert losses == pytest.approx((9.2025e-9, 4.9915e-7), rel=0.01, abs=0)


@pytest.mark.parametrize("name", ["transformer_lens_2.pth", "transformer_lens_4.pth"])
def test_transformer_lens_files_give_that_packages_own_figures(checkpoints, name):
    run = grok.open_run(checkpoints / name)
    assert_agrees(grok.report(run), json.loads((checkpoints / "expected.json").read_text())[name])
    assert (run.steps, int(run.training_pairs.sum())) == ((49, 299, 899), 1325)
    for step in run.steps:
        found = run.at(step).scores[~run.training_pairs].loss
        assert found == pytest.approx(run.curves["test_loss"][step].item(), rel=1e-3)


def test_the_progress_measures_and_the_logit_fit_match(checkpoints):
    network = grok.open_run(checkpoints / WITH_DECAY).at()
    expected = json.loads((checkpoints / "expected_library.json").read_text())[WITH_DECAY]
    key, seen = grok.key_frequencies(network), network.task.training_pairs(0.3, seed=1)
    found = (
        grok.excluded_losses(network, key, seen)[0],
        *grok.gini(network),
        grok.logit_fit(network, key),
    )
    names = "excluded_loss", "gini_W_E", "gini_W_L", "logit_fit"
    assert found == pytest.approx([expected[name] for name in names], rel=1e-4)


def test_single_patches_match(checkpoints):
    network = grok.open_run(checkpoints / WITH_DECAY).at()
    expected = json.loads((checkpoints / "expected_library.json").read_text())[WITH_DECAY]
    for case in expected["patches"]:
        found = grok.patch(network, case["a"], case["b"], case["a_prime"], case["frequencies"])
        assert found.recovery == pytest.approx(case["recovery"], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gelu", "which activation"), ("lnpre", "LayerNorm"), ("two_layers", "attention direction")],
)
def test_another_architecture_needs_its_config_and_then_gives_its_loss(checkpoints, name, cause):
    path = checkpoints.parent / "cases" / "configs" / f"{name}.pth"
    with pytest.raises(grok.GrokError, match=cause):
        grok.open_run(path)
    found = grok.open_run(path, config=path.with_suffix(".config-to-pass.json")).at().scores
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    assert {"loss": found.loss, "accuracy": found.accuracy} == pytest.approx(expected, rel=1e-3)


def test_every_saved_form_gives_the_loss_of_transformer_lens(checkpoints):
    configs = checkpoints.parent / "cases" / "configs"
    runs = {path.stem: grok.open_run(path) for path in configs.parent.glob("saved-forms/*.pth")}
    runs["bare"] = grok.open_run(
        configs / "noscale.pth", config=configs / "noscale.config-to-pass.json"
    )
    expected = json.loads((configs / "expected.json").read_text())["noscale.pth"]
    for name, run in runs.items():
        assert run.at().scores.loss == pytest.approx(expected["loss"], rel=1e-3), name
    assert runs["losses_every_20_steps"].curves["step"].tolist() == list(range(20, 500, 20))
    assert len(runs["numpy_losses"].curves["test_loss"]) == 24
    assert (runs["last_state_is_nan"].steps, *runs["last_state_is_nan"].damaged) == ((100,), 200)
