"""The whole filter table beside plain forward hooks, on the same prompts and the same network.

The plain way runs each condition as its own batched forward pass. It is given every other
advantage: no padding, the same fused activation, and logits for only the number tokens.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import torch
import typer
from torch import Tensor

from grok_core import lm
from grok_core.lm.filters import BANDS, MODULE_CHOICES, Condition, conditions
from grok_core.lm.problems import Problems

_BATCH = 128


def _filter_last(removed: Tensor, mean: Tensor, _: Any, __: Any, output: Any) -> None:
    last = (output[0] if isinstance(output, tuple) else output)[:, -1]
    last -= (last - mean) @ removed.T @ removed


@torch.no_grad()
def plain_answers(
    model: lm.LanguageModel, problems: Problems, tests: Sequence[Condition]
) -> Tensor:
    """[condition, prompt], for GPT-2. The first row is unfiltered."""
    body, prompts = model.anatomy.network.transformer, model.encode(problems)
    said = torch.empty(1 + len(tests), len(problems), dtype=torch.long)
    for phrasing in problems.phrasing.unique():
        rows, means = (
            (problems.phrasing == phrasing).nonzero()[:, 0],
            model.mean_outputs(phrasing[None])[0],
        )
        for index, test in enumerate([None, *tests]):
            hooks = [
                getattr(block, name).register_forward_hook(
                    partial(_filter_last, test.removed, means[layer, module])
                )
                for layer, block in enumerate(body.h)
                for module, name in enumerate(("attn", "mlp"))
                if test and test.modules in (name, "both")
            ]
            for batch in rows.split(_BATCH):
                tokens = torch.tensor([prompts[row] for row in batch])
                normed = body(tokens, use_cache=False).last_hidden_state[:, -1]
                said[index, batch] = model.answers.logits(normed).argmax(-1)
            for hook in hooks:
                hook.remove()
    return said


def plain_table(model: lm.LanguageModel, problems: Problems) -> Tensor:
    bands = {band: model.periods.band(band) for band in BANDS}
    return plain_answers(model, problems, conditions(model, bands, MODULE_CHOICES, seed=0))


def our_table(model: lm.LanguageModel, problems: Problems) -> Tensor:
    rows = lm.filter_table(model, problems)
    counts = [rows[0].unfiltered, *(each for row in rows for each in (row.filtered, row.control))]
    return torch.stack([each.errors + problems.answers for each in counts])


def timed(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compared(count: int, phrasing: int | None = None) -> str:
    model = lm.load_model()
    model.mean_outputs(torch.arange(len(lm.PHRASINGS["add"])))  # both ways use these
    problems = model.problems("test", count, phrasing, seed=count)
    ours, said = timed(partial(our_table, model, problems))
    plain, expected = timed(partial(plain_table, model, problems))
    different = int((said != expected).sum())
    # Rounding can tip a near tie between two numbers.
    assert different <= said.numel() / 1000, "the two compute different things"
    return (
        f"{plain / ours:.1f}× as fast as plain hooks ({ours:.1f} s against {plain:.1f} s), and "
        f"{different} of {said.numel():,} answers differ"
    )


def main(
    counts: Annotated[list[int] | None, typer.Argument()] = None, phrasing: int | None = None
) -> None:
    for count in counts or [30, 300]:
        print(f"{count} prompts: {compared(count, phrasing)}")


if __name__ == "__main__":
    typer.run(main)
