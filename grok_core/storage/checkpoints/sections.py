"""The dictionaries inside a saved object, which are searched for weights, configs and logs."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

from grok_core.storage.checkpoints.stand_ins import is_whole_model, key_text, mappings_of

_DEEPEST, _MOST_SECTIONS = 6, 500
_STEP_KEY = re.compile(r"(?:(?:step|epoch|iter|ckpt|checkpoint)[_ =-]?)?([0-9]{1,9})")


class Section(NamedTuple):
    """A dictionary, or the attributes of an object, with the keys that lead to it."""

    path: tuple[str, ...]
    entries: Mapping[Any, Any]


def sections_of(saved: object) -> list[Section]:
    """List the dictionaries in an object, outermost first, with those that are stored as JSON.

    Lists are not entered, and nor are dictionaries whose keys are steps.
    """
    sections = [Section((), part) for part in mappings_of(saved)]
    seen = {id(saved)}
    for path, entries in sections:  # the list grows on the way
        if len(path) == _DEEPEST or by_step(entries):
            continue
        for key, value in entries.items():
            if id(value) in seen or len(sections) >= _MOST_SECTIONS or is_whole_model(value):
                continue
            for part in mappings_of(_from_json(value)):
                if id(part) not in seen:
                    seen.add(id(part))
                    sections.append(Section((*path, key_text(key)[:100]), part))
            seen.add(id(value))
    return sections


def by_step(value: object) -> dict[int, Any]:
    """Return a dictionary whose keys are all steps in rising order, and nothing for any other."""
    if not isinstance(value, Mapping) or None in map(_step_of, islice(value, 1)):
        return {}
    steps = {step: item for key, item in value.items() if (step := _step_of(key)) is not None}
    return dict(sorted(steps.items())) if len(steps) == len(value) else {}


def _step_of(key: object) -> int | None:
    if isinstance(key, str):
        found = _STEP_KEY.fullmatch(key)
        return int(found[1]) if found else None
    return int(key) if isinstance(key, Integral) and 0 <= int(key) < 2**31 else None


def _from_json(value: object) -> object:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
