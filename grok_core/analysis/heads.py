"""What each attention head does: whom it looks at, and which waves it passes on.

The query at `=` is constant, so a head's score for an operand depends only on that number. Its
attention to a is then a sigmoid of score(a) − score(b). Where the score is one wave, that is nearly

    0.5 + α (cos w a − cos w b) + β (sin w a − sin w b).
"""

from dataclasses import dataclass

from torch import Tensor

from grok_core.analysis.spectra import Spectrum
from grok_core.models.folding import attention, fold
from grok_core.models.network import Network, on_every_input, takes_network

_STEADY = 1e-4  # attention that varies less than this has no shape to fit


@dataclass(frozen=True)
class HeadFit:
    frequency: int  # the one that fits best
    alpha: float
    beta: float
    explained: float  # of the pattern's variance. Below 0 where 0.5 is far from its mean


@dataclass(frozen=True, eq=False)
class Head:
    to_a: Tensor  # [a, b]: the attention from `=` to a
    shares: tuple[float, float, float]  # the mean attention to a, b and `=`
    fit: HeadFit | None  # None where the attention is constant
    scores: Spectrum  # of the score that it gives a number
    values: Spectrum  # of what a number's value adds to the neurons


def attention_patterns(network: Network) -> Tensor:
    """[a, b, position, head]"""
    flat = on_every_input(
        network.weights, lambda *batch: attention(*batch).transpose(0, 1).flatten(1)
    )
    return flat.unflatten(-1, (3, -1))


@takes_network
def attention_heads(network: Network) -> tuple[Head, ...]:
    basis, folded, patterns = network.task.basis, fold(network.weights), attention_patterns(network)
    scores = folded.query_by_W_K @ network.weights.embeddings.T
    values = folded.values[..., : network.task.p].mT @ folded.values_to_neurons
    return tuple(
        Head(
            to_a=pattern[..., 0],
            shares=tuple(pattern.mean((0, 1)).tolist()),
            fit=_fit(network, pattern[..., 0]),
            scores=Spectrum.of(basis, score[:, None]),
            values=Spectrum.of(basis, value),
        )
        for pattern, score, value in zip(patterns.unbind(-1), scores, values, strict=True)
    )


def _fit(network: Network, to_a: Tensor) -> HeadFit | None:
    cycle = list(network.task.cycle)
    grid, waves = to_a[cycle][:, cycle].double(), network.task.basis.waves[:, 1:, cycle].double()
    if grid.std() < _STEADY:
        return None
    # The two regressors are orthogonal to each other and to the constant.
    weights = waves @ (grid.mean(1) - grid.mean(0)) / 2
    fitted = 2 * len(cycle) * weights.square().sum(1)
    best = int(fitted.argmax())
    missed = (grid - 0.5).square().sum() - fitted[best]
    alpha, beta = (weights[best] * waves[best, 0, 0]).tolist()  # for waves of height one
    return HeadFit(best + 1, alpha, beta, 1 - float(missed / (grid - grid.mean()).square().sum()))
