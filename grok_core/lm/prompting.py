"""Ask a model sums after a few worked examples, without any fine-tuning.

The model writes freely, so its tokenizer may split numbers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from grok_core.arguments import seeded_generator, whole_number
from grok_core.devices import require_device
from grok_core.errors import GrokError
from grok_core.lm.download import OnDownload
from grok_core.lm.error_counts import ErrorCounts
from grok_core.lm.hub import Source
from grok_core.lm.model import OnProgress
from grok_core.lm.model_names import model_name
from grok_core.lm.problems import pairs_in
from grok_core.result import Result

MOST_EXAMPLES = 32
_SUMS_PER_DRAW = 25  # they share their examples, which are then computed once
_MOST_TOKENS = 6  # a space, four digits and one more, to see that the number has ended
_NUMBER = re.compile(r" *(-?[0-9]{1,15})(?![0-9]|[.,][0-9])")
_UNFINISHED = re.compile(r" *-?([0-9]+[.,]?)?")


@dataclass(frozen=True, eq=False)
class Prompted(Result):
    name: str
    examples: int
    tally: ErrorCounts


def prompted_errors(
    name: str | Path,
    examples: int = 4,
    prompts: int = 500,
    seed: int = 0,
    device: str = "cpu",
    on_progress: OnProgress | None = None,
    on_download: OnDownload | None = None,
) -> Prompted:
    """Ask held-out sums as `15 + 93 =`, each after `examples` lines from the training split."""
    examples = whole_number("The number of examples", examples, 0, MOST_EXAMPLES)
    prompts = whole_number("The number of prompts", prompts, 1, 10**9)
    generator = seeded_generator(seed)
    require_device(device)
    source = Source.find(name, on_download)
    tokenizer, network = source.base.tokenizer(), source.causal_network(device)
    training, test = (pairs_in("add", part).nonzero() for part in ("train", "test"))
    asked = test[torch.randperm(len(test), generator=generator)[:prompts]]
    errors = []
    for done, pairs in enumerate(asked.split(_SUMS_PER_DRAW)):
        shown = training[torch.randint(len(training), (examples,), generator=generator)].tolist()
        opening = "".join(f"{a} + {b} = {a + b}\n" for a, b in shown)
        texts = [f"{opening}{a} + {b} =" for a, b in pairs.tolist()]
        with source.reading("cannot be prompted"):
            replies = continuations(network, tokenizer, texts)
        for reply, truth in zip(replies, pairs.sum(1).tolist(), strict=True):
            if number := _NUMBER.match(reply):
                errors.append(int(number[1]) - truth)
        if on_progress:
            on_progress(min(1, (done + 1) * _SUMS_PER_DRAW / len(asked)))
    counts = ErrorCounts(torch.tensor(errors, dtype=torch.long), len(asked) - len(errors))
    return Prompted(model_name(name), examples, counts)


@torch.no_grad()
def continuations(network: Any, tokenizer: Any, texts: Sequence[str]) -> list[str]:
    """Greedy decoding, until it is clear whether each reply starts with a number."""
    prompts: list[list[int]] = tokenizer(list(texts)).input_ids
    longest = max(map(len, prompts)) + _MOST_TOKENS
    if longest > getattr(network.config, "max_position_embeddings", longest):
        raise GrokError("The examples do not fit in this model's context. Use fewer.")
    shortest = min(map(len, prompts))
    shared = next(
        (n for n in range(shortest - 1) if len({p[n] for p in prompts}) > 1), shortest - 1
    )

    def logits(tokens: list[list[int]], cache: Any) -> Any:
        inputs = torch.tensor(tokens, device=network.device)
        return network(inputs, cache=cache, use_cache=True, logits_to_keep=1)

    cache = None
    if shared:
        cache = logits([prompts[0][:shared]], None).cache
        cache.reorder_cache(torch.zeros(len(prompts), dtype=torch.long, device=network.device))
    # All rows advance together. One whose prompt is longer is still fed its own tokens.
    rows = [list(prompt) for prompt in prompts]
    replies, start = [""] * len(rows), shared
    for end in range(shortest, longest):
        output = logits([row[start:end] for row in rows], cache)
        cache, start = output.cache, end
        for index, token in enumerate(output.logits[:, -1].argmax(-1).tolist()):
            if len(rows[index]) == end:
                rows[index].append(token)
                replies[index] = tokenizer.decode(rows[index][len(prompts[index]) :])
        if not any(_UNFINISHED.fullmatch(reply) for reply in replies):
            break
    return replies
