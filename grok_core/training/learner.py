"""A network in training, in memory: its weights, its optimizer, and its scores on both sets."""

import torch
from torch import Tensor

from grok_core.models.folded_gradient import FullBatchGradient
from grok_core.models.folding import look_up, table_rows
from grok_core.models.model import BATCH_SIZE
from grok_core.models.network import is_grokked
from grok_core.models.weights import Weights
from grok_core.percent import LEARNED
from grok_core.runs.settings import Settings
from grok_core.tasks.loss import Performance, Scores, score_in_place
from grok_core.training.optimizer import AdamW


class Learner:
    """`train_scores` and the optimizer's gradient always belong to the current weights."""

    def __init__(
        self, settings: Settings, weights: Weights, step: int = 0, device: str = "cpu"
    ) -> None:
        self.settings, self.step = settings, step
        self.optimizer = AdamW(weights, device)
        seen, answers = settings.training_pairs().to(device), settings.task.answers.to(device)
        a, b = seen.nonzero().T
        self._gradient = FullBatchGradient(self.weights, a, b, answers[seen])
        self._differentiate()
        a, b = (~seen).nonzero().T
        self._test_rows = table_rows(a, b, settings.heads, len(self._tables.scores))
        self._test_answers = answers[~seen]
        self._test: Performance | None = None
        self._suspects = a[:0]

    @property
    def weights(self) -> Weights:
        """Views that change with every step."""
        return self.optimizer.weights

    def advance(self, grok_step: int | None = None) -> None:
        """One step of training."""
        self.optimizer.update(self.step, self.settings.rates(self.step, grok_step))
        self.step += 1
        self._test = None
        self._differentiate()

    def test(self) -> Performance:
        if self._test is None:
            scores = self._score(self._test_rows, self._test_answers)
            # The worst answers, and twice as many as a grokked network may get wrong.
            count = 2 * int((1 - LEARNED) * len(self._test_rows)) + 8
            self._suspects = scores.odds_against.topk(min(count, len(self._test_rows))).indices
            self._test = scores.performance
        return self._test

    def has_grokked(self) -> bool:
        """Whether both sets are learned. Exact, and mostly without a pass over the test set.

        While enough of the last pass's worst answers are still wrong, the rest cannot matter.
        """
        if self.train_scores.accuracy < LEARNED:
            return False
        if self._test is None and len(self._suspects):
            scores = self._score(
                self._test_rows[self._suspects], self._test_answers[self._suspects]
            )
            total = len(self._test_rows)
            if (total - int((~scores.correct).sum())) / total < LEARNED:
                return False
        return is_grokked(self.train_scores.accuracy, self.test().accuracy, len(self._test_rows))

    def _differentiate(self) -> None:
        self.train_scores, self._tables = self._gradient(self.weights, out=self.optimizer.gradient)

    @torch.inference_mode()
    def _score(self, rows: Tensor, answers: Tensor) -> Scores:
        batches = zip(rows.split(BATCH_SIZE), answers.split(BATCH_SIZE), strict=True)
        p = self.settings.p  # like every analysis, the test ignores the logit of `=`
        return Scores.joined(
            [
                score_in_place(look_up(self._tables, r).logits[:, :p], right)[0]
                for r, right in batches
            ]
        )
