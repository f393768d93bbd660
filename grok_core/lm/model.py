"""A language model that is asked sums, and how its answers are read.

Shapes: `prompt` runs over the sums that are asked, `copy` over the conditions that share one
prompt, `module` over (attention, MLP), and `answer` over the tokens that can start an answer. The
first of those are the numbers 0, 1, 2 and so on, in order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from grok_core.arguments import whole_number
from grok_core.devices import require_device
from grok_core.errors import GrokError
from grok_core.lm.adapter_folder import recorded_operation
from grok_core.lm.anatomy import Anatomy
from grok_core.lm.download import OnDownload
from grok_core.lm.hub import BUNDLED_ADAPTER, Source
from grok_core.lm.periods import Periods
from grok_core.lm.problems import (
    LARGEST_OPERAND,
    PHRASINGS,
    Operation,
    Part,
    Problems,
    checked_operation,
    split,
)
from grok_core.lm.tokens import NumberTokens
from grok_core.lm.tree import Tree, trees

OnProgress = Callable[[float], None]  # the share that is done

_LARGEST_NUMBER = 2 * LARGEST_OPERAND["add"]
_REFERENCE_PROMPTS = 128  # for each phrasing


@dataclass(frozen=True, eq=False)
class Answers:
    """The tokens that can start an answer, and their rows of the unembedding."""

    numbers: Tensor  # [answer]: what each token says
    rows: Tensor  # [answer, d_model]
    bias: Tensor  # [answer]
    first: Tensor  # [result]: the number that each result's first token says

    def logits(self, normed: Tensor) -> Tensor:
        return (normed @ self.rows.T + self.bias).cpu()


class LanguageModel:
    """It is never changed by an analysis, and threads can share it."""

    def __init__(
        self, name: str, network: Any, tokenizer: Any, operation: Operation = "add"
    ) -> None:
        self.name, self.tokenizer, self.operation = name, tokenizer, operation
        self.tokens = NumberTokens.of(tokenizer, name)
        self.largest_number = min(len(self.tokens.bare) - 1, _LARGEST_NUMBER)
        self.largest_operand = min(
            LARGEST_OPERAND[operation],
            len(self.tokens.spaced) - 1,
            self.largest_number // 2 if operation == "add" else self.largest_number,
        )
        if self.largest_operand < 9:
            raise GrokError(f"The tokenizer of {name} splits even single digits after a space.")
        self.periods = Periods.up_to(self.largest_number)
        self.anatomy = Anatomy(network, name)
        self._means: dict[int, Tensor] = {}

    def problem(self, a: int, b: int, phrasing: int = 0) -> Problems:
        """Return the one sum a + b, in a phrasing."""
        a = whole_number("The operand a", a, 0, self.largest_operand)
        b = whole_number("The operand b", b, 0, self.largest_operand)
        return Problems(self.operation, *torch.tensor([[a], [b], [self._phrasing(phrasing)]]))

    def problems(
        self,
        part: Part = "test",
        count: int | None = None,
        phrasing: int | None = None,
        seed: int = 0,
    ) -> Problems:
        """A part of the split, in one phrasing or in all. `count` asks for a seeded sample."""
        every = split(self.operation, part, self.largest_operand)
        if phrasing is not None:
            every = every[every.phrasing == self._phrasing(phrasing)]
        return every if count is None else every.sample(count, seed)

    def _phrasing(self, phrasing: int) -> int:
        return whole_number("The phrasing", phrasing, 0, len(PHRASINGS[self.operation]) - 1)

    def encode(self, problems: Problems) -> list[list[int]]:
        return list(self.tokenizer(problems.texts).input_ids)

    def trees(
        self,
        prompts: Sequence[Sequence[int]],
        copies: int = 1,
        on_progress: OnProgress | None = None,
    ) -> Iterator[Tree]:
        done = 0
        for tree in trees(prompts, self.anatomy.most_nodes, copies):
            yield tree
            done += len(tree.prompts)
            if on_progress:
                on_progress(done / len(prompts))

    def require_addition(self, what: str) -> None:
        if self.operation != "add":
            raise GrokError(f"{what} need addition, and {self.name} was opened to multiply.")

    @cached_property
    def written(self) -> list[list[int]]:
        """[result]: its tokens. A product can take several, so a mark for the end follows it."""
        if self.operation == "add":
            return [[token] for token in self.tokens.bare[: self.largest_number + 1]]
        end = self.tokenizer.eos_token_id
        if end is None:
            raise GrokError(f"The tokenizer of {self.name} has no token to end a product with.")
        texts = [str(result) for result in range(self.largest_operand**2 + 1)]
        encoded = self.tokenizer(texts, add_special_tokens=False).input_ids
        return [[*tokens, end] for tokens in encoded]

    @cached_property
    def answers(self) -> Answers:
        said = {tokens[0]: self.tokenizer.decode(tokens[0]) for tokens in self.written}
        if not all(text.isdecimal() for text in said.values()):
            raise GrokError(
                f"The tokenizer of {self.name} does not start a number with its digits."
            )
        tokens = list(dict.fromkeys([*self.tokens.bare[: self.largest_number + 1], *said]))
        head = self.anatomy.network.get_output_embeddings()
        rows = head.weight[tokens]
        return Answers(
            numbers=torch.tensor([int(self.tokenizer.decode(token)) for token in tokens]),
            rows=rows,
            bias=rows.new_zeros(len(rows)) if head.bias is None else head.bias[tokens],
            first=torch.tensor([int(said[tokens[0]]) for tokens in self.written]),
        )

    @cached_property
    def W_U(self) -> Tensor:
        """[number, d_model]: the read-out, with the final norm's gain and centring folded in."""
        # Norms store their gain in different ways. An input that needs no scaling reveals it.
        norm, width = self.anatomy.final_norm, self.anatomy.d_model
        signs = 1e3 * (-1.0) ** torch.arange(width, dtype=torch.float32, device=self.anatomy.device)
        gain = (norm(signs) - norm(-signs)) / 2 * signs.sign()
        centres = (norm(signs + 1e3) - norm(signs)).abs().max() < 1e-3 * gain.abs().max()
        rows = self.answers.rows[: self.largest_number + 1] * gain
        return (rows - centres * rows.mean(1, keepdim=True)).cpu()

    def mean_outputs(self, phrasings: Tensor) -> Tensor:
        """[prompt, layer, module, d_model]: the mean over fixed training sums in that phrasing."""
        for phrasing in set(phrasings.tolist()) - self._means.keys():
            reference = self.problems("train", _REFERENCE_PROMPTS, phrasing)
            outputs = [self.anatomy.forward(t).outputs for t in self.trees(self.encode(reference))]
            self._means[phrasing] = torch.cat(outputs).mean((0, 1))
        return torch.stack([self._means[phrasing] for phrasing in phrasings.tolist()])


def require_model(model: object) -> None:
    """Refuse anything but an opened model, such as its name."""
    if not isinstance(model, LanguageModel):
        raise GrokError(f"The model must come from load_model, not be a {type(model).__name__}.")


def require_problems(model: LanguageModel, problems: object) -> None:
    """Refuse anything but a model and sums that it can be asked."""
    require_model(model)
    if not (isinstance(problems, Problems) and len(problems)):
        raise GrokError("The problems must be one or more from the model's problems().")
    largest = max(problems.a.max(), problems.b.max())
    if problems.operation != model.operation or largest > model.largest_operand:
        raise GrokError(f"The problems are for another operation or range than {model.name} has.")


def load_model(
    name: str | Path = BUNDLED_ADAPTER,
    operation: str | None = None,
    device: str = "cpu",
    on_download: OnDownload | None = None,
) -> LanguageModel:
    """Open a causal model or a LoRA adapter, from the hub or a folder. The default adds."""
    require_device(device)
    asked = None if operation is None else checked_operation(operation)
    source = Source.find(name, on_download)
    chosen = asked or recorded_operation(source.folder) or "add"
    tokenizer = source.base.tokenizer()
    NumberTokens.of(tokenizer, source.name)  # refuses before the weights are downloaded
    return LanguageModel(source.name, source.causal_network(device), tokenizer, chosen)
