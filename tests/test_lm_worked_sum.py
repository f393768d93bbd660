"""The arithmetic and the pictures that explain the language-model pages."""

import itertools

import pytest
import torch

from grok_app.charts import ideal_waves
from grok_app.charts.number_maps import held_out_circle
from grok_app.charts.periods import period_spectrum
from grok_core import lm
from grok_core.lm.column_sum import ColumnSum, split_by_carry
from grok_core.lm.error_counts import ErrorCounts, chance_within
from grok_core.lm.hub import GPT2
from grok_core.lm.problems import Problems
from grok_core.lm.stored import PROMPTS, stored_problems

WORKED = ColumnSum(48, 67)


def best_numbers(figure):
    """Return the numbers that each row of a picture ranks first."""
    rows = figure.numbers().groupby("row", sort=False)
    return [list(row.number[row.iloc[:, -1] > row.iloc[:, -1].max() - 1e-9]) for _, row in rows]


def test_a_sum_in_columns():
    assert (WORKED.ones, WORKED.last_digit, WORKED.carry, WORKED.without_carry) == (15, 5, 1, 105)
    assert ColumnSum(41, 67).without_carry == 108


def test_period_10_ties_by_tens_and_the_slow_wave_decides():
    tens = [95, 105, 115, 125, 135]
    assert best_numbers(ideal_waves.two_waves(WORKED)) == [[115], tens, [115]]
    assert best_numbers(ideal_waves.one_wave_missing(WORKED)) == [tens, [115]]


def test_the_arrow_runs_from_8_to_5_on_a_dial_laid_out_like_the_models():
    tables = ideal_waves.last_digit_dial(WORKED).tables
    places, way = (
        torch.tensor([list(tables[name]["x"]), list(tables[name]["y"])]).T
        for name in ("places", "way")
    )
    passed = torch.cdist(way, places).argmin(1).unique_consecutive()
    assert passed.tolist() == [8, 9, 0, 1, 2, 3, 4, 5]
    drawn = held_out_circle(lm.number_embeddings(GPT2).circle(10), "digit").numbers()
    centres = torch.tensor(drawn.groupby(drawn.number % 10)[["x", "y"]].mean().to_numpy())
    assert torch.cdist(centres.double(), places).argmin(1).tolist() == list(range(10))


def test_sums_are_split_by_whether_any_column_carries():
    pairs = list(itertools.product(range(0, 261, 7), range(0, 261, 3)))
    a, b = torch.tensor(pairs).T
    carrying, others = split_by_carry(
        Problems("add", a, b, 0 * a), ErrorCounts(torch.arange(len(a)))
    )

    def digit_sum(number):
        return sum(map(int, str(number)))

    # Each carry takes 9 off the sum of the digits.
    carries = [digit_sum(x + y) < digit_sum(x) + digit_sum(y) for x, y in pairs]
    assert carrying.errors.tolist() == [row for row, has in enumerate(carries) if has]
    assert others.errors.tolist() == [row for row, has in enumerate(carries) if not has]


def test_the_stored_tallies_are_matched_with_the_sums_that_the_model_was_asked(gpt2):
    assert stored_problems().texts == gpt2.problems("test", PROMPTS).texts


@pytest.mark.parametrize(("distance", "near"), [(0, 1), (10, 21), (600, 521)])
def test_chance_counts_the_numbers_that_are_near(distance, near):
    assert chance_within(distance, 521) == near / 521


def test_of_two_neighbouring_peaks_only_the_stronger_is_labelled():
    sizes = torch.ones(260)
    sizes[[51, 52, 103]] = torch.tensor([9.0, 8.0, 7.0])
    assert period_spectrum(sizes).tables["peaks"]["label"] == ["10", "5"]
