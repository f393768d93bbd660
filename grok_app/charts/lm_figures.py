"""The charts of the language-model pages, drawn straight from the results of `grok_core.lm`."""

from grok_app.charts.answers import error_histogram, shifted_answer
from grok_app.charts.colours import ACCENT, TEST, TRAIN
from grok_app.charts.figure import Figure
from grok_app.charts.layers import lens_guesses, logits_by_layer, spectra_by_layer
from grok_app.charts.lines import Line, lines
from grok_app.charts.number_maps import held_out_circle, number_map
from grok_app.charts.periods import period_spectrum
from grok_core.arguments import one_of, takes
from grok_core.lm.anatomy import MODULES
from grok_core.lm.embeddings import NumberEmbeddings
from grok_core.lm.error_counts import ErrorCounts, Shift
from grok_core.lm.lens import DISTANCES, Inside, Survey


@takes(NumberEmbeddings, "the result of number_embeddings")
def number_spectrum(embeddings: NumberEmbeddings) -> Figure:
    """Draw the embeddings' spectrum, with the shuffled control."""
    return period_spectrum(embeddings.spectrum.norms, embeddings.shuffled().spectrum.norms)


@takes(NumberEmbeddings, "the result of number_embeddings")
def number_circle(embeddings: NumberEmbeddings, period: float = 10, by: str = "digit") -> Figure:
    """Draw the numbers on the dial of a period, coloured by `digit` or by `size`."""
    return held_out_circle(embeddings.circle(period), _colouring(by))


@takes(NumberEmbeddings, "the result of number_embeddings")
def number_components(embeddings: NumberEmbeddings, by: str = "digit") -> Figure:
    """Draw the numbers in the two principal components that best show `digit` or `size`."""
    return number_map(embeddings.map(by), _colouring(by))


@takes(Inside, "the result of look_inside")
def logit_lens(inside: Inside) -> Figure:
    """Draw the likeliest number after each layer."""
    return lens_guesses(inside)


@takes(Inside, "the result of look_inside")
def lens_logits(inside: Inside) -> Figure:
    """Draw every number's logit after each layer."""
    return logits_by_layer(inside.lens, first_layer=0)


@takes(Inside, "the result of look_inside")
def module_logits(inside: Inside, module: str = "mlp") -> Figure:
    """Draw the logits that `attn` or `mlp` writes in each layer."""
    return logits_by_layer(inside.module_logits[:, _module_index(module)])


@takes(Inside, "the result of look_inside")
def module_spectra(inside: Inside, module: str = "mlp") -> Figure:
    """Draw the spectrum of the logits that `attn` or `mlp` writes in each layer."""
    return spectra_by_layer(inside.spectra[:, _module_index(module)])


@takes(Survey, "the result of survey")
def lens_accuracy(survey: Survey) -> Figure:
    """Draw how often the lens is right, or nearly right, after each layer."""
    names = [f"within {distance}" if distance else "exact" for distance in DISTANCES]
    curves = map(Line, names, (ACCENT, TEST, TRAIN), survey.accuracy, strict=True)
    return lines(list(curves), "after layer", "prompts", shares=True)


@takes(ErrorCounts, "error counts, such as a filter row's `filtered`")
def answer_errors(counts: ErrorCounts, control: ErrorCounts | None = None) -> Figure:
    """Draw a histogram of the errors, in front of a control's."""
    return error_histogram(counts, control)


@takes(Shift, "the result of filter_sum or patch_digits")
def answer_shift(shift: Shift) -> Figure:
    """Draw one sum's probabilities after a filter or a patch, in front of the control's."""
    return shifted_answer(shift, "changed")


def _colouring(by: str) -> str:
    return one_of("The colour", by, ("size", "digit"))


def _module_index(module: str) -> int:
    return MODULES.index(one_of("The module", module, MODULES))
