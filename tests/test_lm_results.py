"""Language-model results in a notebook: short reprs, and tables."""

import pytest
import torch

from grok_app.charts import lm_figures
from grok_core import GrokError, lm
from grok_core.lm.error_counts import ErrorCounts
from grok_core.lm.stored import stored


@pytest.mark.parametrize(
    "name",
    ["inside", "survey", "filter-table", "patched-sum", "digit-patching", "starts", "prompted"],
)
def test_a_repr_is_short_and_prints_none_of_its_own_tensors_values(name):
    result = stored(name)[0] if isinstance(stored(name), tuple) else stored(name)
    assert repr(result).startswith(f"{type(result).__name__}(")
    assert len(repr(result)) < 450
    assert "=tensor(" not in repr(result)


def test_frames_hold_the_results_numbers():
    counts = ErrorCounts(torch.tensor([0, 10, 0, -1])).to_frame()
    assert counts.prompts.to_dict() == {-1: 1, 0: 2, 10: 1}
    inside, survey, shift = stored("inside"), stored("survey"), stored("patched-sum")
    assert inside.to_frame().guess.tolist() == inside.guesses
    assert survey.to_frame().within_10.tolist() == survey.accuracy[2].tolist()
    assert shift.to_frame().after.idxmax() == shift.after.argmax()
    patching, run = stored("digit-patching"), stored("starts")[0]
    assert patching.to_frame().digits.tolist() == patching.digits.tolist()
    assert run.to_frame().train_loss[1] == run.train_loss[0]


def test_each_result_has_its_figure():
    embeddings, inside = lm.number_embeddings("openai-community/gpt2"), stored("inside")
    rows = {
        lm_figures.number_spectrum(embeddings): len(embeddings.periods.frequencies),
        lm_figures.number_circle(embeddings, 10): len(embeddings.vectors),
        lm_figures.number_components(embeddings): len(embeddings.vectors),
        lm_figures.logit_lens(inside): len(inside.guesses),
        lm_figures.lens_logits(inside): inside.lens.numel(),
        lm_figures.module_logits(inside, "mlp"): inside.module_logits[:, 1].numel(),
        lm_figures.module_spectra(inside, "attn"): inside.spectra[:, 0].numel(),
        lm_figures.lens_accuracy(stored("survey")): stored("survey").accuracy.numel(),
        lm_figures.answer_errors(ErrorCounts(torch.tensor([0, 10]))): 50,
        lm_figures.answer_shift(stored("patched-sum")): len(stored("patched-sum").after),
    }
    assert [len(figure.numbers()) for figure in rows] == list(rows.values())
    with pytest.raises(GrokError, match="look_inside"):
        lm_figures.logit_lens(embeddings)


def test_a_slow_wave_counts_the_answers_within_a_quarter_of_its_period():
    assert ErrorCounts(torch.tensor([0, -24, 26, 100])).right_half_of_wave(100) == 0.75
