"""The waves that pre-training leaves in the embeddings of number tokens.

An embedding has more dimensions than there are numbers, so a linear map could be fitted to any
labels at all. Probes and circles therefore place each number with a map fitted on the others. The
control is the same vectors, dealt to the numbers at random.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from grok_core.analysis.spectra import Spectrum
from grok_core.arguments import one_of, real_number, seeded_generator, user_path, whole_number
from grok_core.errors import GrokError
from grok_core.lm.download import OnDownload
from grok_core.lm.hub import GPT2, Source
from grok_core.lm.model_names import model_name
from grok_core.lm.periods import Periods
from grok_core.lm.tokens import NumberTokens
from grok_core.result import Result
from grok_core.storage.catalogue import BUNDLED_RUNS
from grok_core.storage.tensor_files import read_tensors

BUNDLED_MODELS = frozendict(
    {
        GPT2: "GPT-2",
        "distilbert/distilgpt2": "DistilGPT-2",
        "FacebookAI/roberta-base": "RoBERTa",
        "EleutherAI/pythia-160m": "Pythia-160m",
    }
)
BUNDLED_FILE = BUNDLED_RUNS / "number-embeddings.safetensors"

LONGEST_TOP_PERIOD = 11  # slower waves only say that near numbers are alike
_FOLDS = 10
_LEADING_COMPONENTS = 20
_RIDGE = 1.0  # in units of a centred vector's mean squared length


@dataclass(frozen=True, eq=False)
class HeldOutCircle(Result):
    period: float
    points: Tensor  # [number, 2]: the cosine and sine that a probe reads from each number
    explained: float  # of the true cosine's and sine's variance. Guessing gives 0 or less


@dataclass(frozen=True, eq=False)
class NumberMap(Result):
    components: tuple[int, int]  # counted from 1
    points: Tensor  # [number, 2]


@dataclass(frozen=True, eq=False)
class NumberEmbeddings(Result):
    name: str
    vectors: Tensor  # [number, d_model]

    @property
    def largest_number(self) -> int:
        return len(self.vectors) - 1

    @cached_property
    def periods(self) -> Periods:
        return Periods.up_to(self.largest_number)

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.periods.spectrum(self.vectors)

    def shuffled(self, seed: int = 0) -> NumberEmbeddings:
        order = torch.randperm(len(self.vectors), generator=seeded_generator(seed))
        return NumberEmbeddings(f"{self.name}, shuffled", self.vectors[order])

    def top_frequencies(self, count: int = 5) -> list[int]:
        """Strongest first, among periods up to 11."""
        count = whole_number("The number of periods", count, 0, 10**9)
        ranked = (self.spectrum.norms.argsort(descending=True, stable=True) + 1).tolist()
        return [k for k in ranked if self.periods.period(k) <= LONGEST_TOP_PERIOD][:count]

    def top_periods(self, count: int = 5) -> list[float]:
        return [self.periods.period(k) for k in self.top_frequencies(count)]

    @property
    def probed_moduli(self) -> range:
        return range(2, min(12, len(self.vectors) // 2) + 1)

    def probe(self, modulus: int) -> float:
        """How often a linear probe reads n mod `modulus` from a number that it has not seen."""
        modulus = whole_number("The modulus", modulus, 2, len(self.vectors) // 2)
        residues = torch.arange(len(self.vectors)) % modulus
        guesses = (self._held_out @ F.one_hot(residues).float()).argmax(1)
        return (guesses == residues).double().mean().item()

    def circle(self, period: float) -> HeldOutCircle:
        """Any period will do, also one that does not divide the range."""
        period = real_number("A period", period)
        self.periods.nearest_frequency(period)
        angles = torch.arange(len(self.vectors), dtype=torch.float64) * (2 * math.pi / period)
        wave = torch.stack([angles.cos(), angles.sin()], dim=1).float()
        points = self._held_out @ wave
        missed = (points - wave).square().sum() / (wave - wave.mean(0)).square().sum()
        return HeldOutCircle(period, points, 1 - missed.item())

    def map(self, by: str = "size") -> NumberMap:
        """The two leading principal components that best tell `size` or last `digit` apart."""
        by = one_of("The map's colour", by, ("size", "digit"))
        numbers = torch.arange(len(self.vectors))
        groups = F.one_hot(numbers % 10 if by == "digit" else numbers * 10 // len(numbers)).float()
        leading = self._principal_components
        between = ((groups.T @ leading).square() / groups.sum(0)[:, None]).sum(0)
        x, y = sorted((between / leading.square().sum(0)).nan_to_num().topk(2).indices.tolist())
        return NumberMap((x + 1, y + 1), leading[:, [x, y]])

    @cached_property
    def _principal_components(self) -> Tensor:
        left, sizes, _ = torch.linalg.svd(self.vectors - self.vectors.mean(0), full_matrices=False)
        signs = left[-1].sign()  # fixed, so that a map does not flip between machines
        return (left * sizes * signs)[:, :_LEADING_COMPONENTS]

    @cached_property
    def _held_out(self) -> Tensor:
        """[number, number]: turns labels into ridge regression's cross-validated predictions."""
        count = len(self.vectors)
        folds = torch.randperm(count, generator=torch.Generator().manual_seed(0)) % _FOLDS
        centred = (self.vectors - self.vectors.mean(0)).double()
        products = centred @ centred.T
        products /= products.diagonal().mean().clamp_min(1e-30)
        # The constant is an intercept with next to no penalty.
        inverse = torch.linalg.inv(products + 100 + _RIDGE * torch.eye(count))
        predictions = torch.eye(count, dtype=torch.float64)
        for fold in range(_FOLDS):  # leaving a fold out is a small update of the one inverse
            unseen = folds == fold
            predictions[unseen] -= torch.linalg.solve(inverse[unseen][:, unseen], inverse[unseen])
        return predictions.float()


def number_embeddings(name: str | Path, on_download: OnDownload | None = None) -> NumberEmbeddings:
    """Read a model's number embeddings. Those of BUNDLED_MODELS need no download."""
    known = model_name(name)
    if not user_path(known).is_dir() and known in BUNDLED_MODELS:
        return NumberEmbeddings(known, read_tensors(BUNDLED_FILE)[known].float())
    return read_number_embeddings(name, on_download)


def read_number_embeddings(
    name: str | Path, on_download: OnDownload | None = None
) -> NumberEmbeddings:
    """Read the embeddings from a model's own files, and never from the bundled copies."""
    name = model_name(name)
    source = Source.find(name, on_download)
    vectors = source.embedding_rows(NumberTokens.of(source.base.tokenizer(), name).bare)
    if not vectors.isfinite().all():
        raise GrokError(f"{name} is damaged: its embeddings are not finite numbers.")
    return NumberEmbeddings(name, vectors)
