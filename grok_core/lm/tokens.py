"""Which numbers a tokenizer keeps whole. Many split them into digits, so this is measured."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from grok_core.errors import GrokError

_SEARCHED = 1001  # no common tokenizer keeps every number whole beyond this
FEWEST_NUMBERS = 20  # two rounds of the last digit: with fewer, no period can show


@dataclass(frozen=True)
class NumberTokens:
    """The token of each number from 0, up to the first that is split."""

    bare: tuple[int, ...]
    spaced: tuple[int, ...]  # with a leading space, as in a sentence

    @classmethod
    def of(cls, tokenizer: Any, name: str) -> NumberTokens:
        found = cls(_whole(tokenizer, ","), _whole(tokenizer, ", "))
        if len(found.bare) < FEWEST_NUMBERS:
            works = f"only 0 to {len(found.bare) - 1} are" if found.bare else "none of them are"
            raise GrokError(
                f"The tokenizer of {name} splits numbers: {works} single tokens. Waves over "
                f"numbers need at least 0 to {FEWEST_NUMBERS - 1}. GPT-2 and Pythia have them."
            )
        return found


def _whole(tokenizer: Any, before: str) -> tuple[int, ...]:
    # After a comma, since some tokenizers put a space of their own at the start of a text.
    texts = [f"{before}{number}" for number in range(_SEARCHED)]
    last = [tokens[-1] for tokens in tokenizer(texts, add_special_tokens=False).input_ids if tokens]
    kept = takewhile(
        lambda found: tokenizer.decode(found[1]).strip() == str(found[0]), enumerate(last)
    )
    return tuple(token for _, token in kept)
