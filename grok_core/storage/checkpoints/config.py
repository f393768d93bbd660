"""The settings of a network that its weights do not show, from a file's config or a caller's.

The messages of `Config` complete "FILE cannot be opened: ...".
"""

import json
import math
import os
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor

from grok_core.arguments import user_path
from grok_core.errors import GrokError, NeedsArgument
from grok_core.storage.checkpoints.config_keys import (
    NAMES,
    SCALE,
    SETTINGS,
    SIZES,
    TRAINING,
    UNSUPPORTED,
)
from grok_core.storage.checkpoints.layouts import unsupported
from grok_core.storage.checkpoints.sections import Section, sections_of
from grok_core.storage.checkpoints.stand_ins import (
    NumpyArray,
    StandIn,
    elements_of,
    key_text,
    mappings_of,
    number_of,
)

type Value = bool | int | float | str | None
type GivenConfig = Literal["usual"] | dict[str, Value]

# What a bare state dict leaves open: each setting's name, its keys, and its usual value.
HIDDEN = frozendict(
    {
        "activation": (("act_fn",), "ReLU"),
        "attention scale": (SCALE, "scores divided by √d_head"),
        "norm": (("normalization_type",), "no norm"),
        "kind of positions": (("positional_embedding_type",), "learned positions"),
        "attention direction": (("attention_dir",), "causal attention"),
    }
)
_WORDS: dict[str, Value] = {"true": True, "false": False, "none": None, "null": None}
_LARGEST_JSON = 10**6


class Entry(NamedTuple):
    """One key of a config."""

    name: str  # its name in TransformerLens, or else its most common one
    key: str  # as it is written
    value: Value

    def __str__(self) -> str:
        return f"{self.key} = {str(self.value)[:40]}"


def entries_in(sections: Iterable[Section]) -> list[Entry]:
    """Find the known keys of a config, wherever they are in a saved object."""
    found = (
        Entry(NAMES[key.lower()], key, _plain(_as_prompt(value) if key == "prompt" else value))
        for section in sections
        for key, value in section.entries.items()
        if isinstance(key, str) and len(key) < 50 and key.lower() in NAMES
        if not _is_measurement(key, value)
        if key.lower() != "eps" or "normalization_type" in section.entries  # Adam has one too
    )
    # Dropout has a p too, and `steps` may be a log's list of them.
    counts = ("p", "num_epochs", "eval_every")
    return [e for e in dict.fromkeys(found) if e.name not in counts or type(e.value) is int]


def _as_prompt(value: object) -> object:
    """Write a list of tokens as the text that means the same."""
    tokens = elements_of(value)[:50]
    return " ".join(str(_plain(token)) for token in tokens) if tokens else value


def _is_measurement(key: str, value: object) -> bool:
    """Say whether a key that could be a setting holds logged numbers, as in `norm: 35.2`."""
    numeric = isinstance(value, float | np.floating | Tensor | NumpyArray)
    numeric |= type(value) is int and value > 1
    if isinstance(value, Mapping):  # a cache of activations
        numeric = any(isinstance(each, Tensor) for each in value.values())
    logged = numeric or any(number_of(each) is not None for each in elements_of(value)[:1])
    return logged and key in ("norm", "act", "activation")


def given_config(config: object) -> GivenConfig | None:
    """Check a caller's config: "usual", a JSON file's path, a dictionary or a config object."""
    if config is None:
        return None
    if isinstance(config, str) and config.strip().lower() == "usual":
        return "usual"
    source = "The config"
    if isinstance(config, str | os.PathLike):
        source, config = f"The config {config}", _read_json(config)
    if not (fields := _fields(config, depth=3)):
        raise GrokError(f'{source} must be "usual", or hold keys and values such as act_fn.')
    entries = entries_in(sections_of(fields))
    if not any(entry.name in (*SETTINGS, *SCALE, *SIZES) for entry in entries):
        raise GrokError(f"{source} has no key that describes a network, such as act_fn.")
    values = {entry.key: entry.value for entry in entries}
    if twice := [
        entry for entry in entries if entry.name not in TRAINING and _differs(entry, values)
    ]:
        raise GrokError(f"{source} has two values for {twice[0].key}.")
    return values


@dataclass(frozen=True)
class Config:
    """A file's own entries and a caller's, which replace them setting by setting."""

    own: tuple[Entry, ...]
    given: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, own: Iterable[Entry], given: GivenConfig | None) -> Config:
        return cls(tuple(own), tuple(entries_in(sections_of(given))))

    @property
    def entries(self) -> list[Entry]:
        return [*self.given, *(entry for entry in self.own if not self._replacing(entry))]

    def _replacing(self, own: Entry) -> Entry | None:
        names = SCALE if own.name in SCALE else (own.name,)
        return next((entry for entry in self.given if entry.name in names), None)

    def replacements(self) -> list[str]:
        """Say where the caller's config overrules the file's."""
        pairs = ((own, self._replacing(own)) for own in self.own if own.name not in TRAINING)
        return [
            f"The given {given} replaces the file's {own}."
            for own, given in pairs
            if given and _meaning(own) != _meaning(given) and (_meaning(own) or _meaning(given))
        ]

    def first(self, name: str) -> Value:
        """Return the first value of a key that does not change the network, such as the seed."""
        return next((entry.value for entry in self.entries if entry.name == name), None)

    def entry(self, name: str) -> Entry | None:
        """Return the entry that sets a key. Refuse two that disagree."""
        found = [e for e in self.entries if e.name == name and e.value not in (None, -1)]
        if other := next((entry for entry in found if entry.value != found[0].value), None):
            raise disagreement(found[0], other)
        return found[0] if found else None

    def count(self, name: str) -> int | None:
        """Return a size, if the config has it."""
        if (entry := self.entry(name)) is None:
            return None
        if not isinstance(entry.value, int | float) or entry.value < 0 or entry.value % 1:
            raise GrokError(f"its config has {entry}, which is no whole number")
        return int(entry.value)

    def unusual(self, names: Container[str]) -> list[Entry]:
        """List the entries for these settings that do not have the usual value."""
        return [entry for entry in self.entries if entry.name in names and _meaning(entry)]

    def require_usual(self, names: Container[str] = UNSUPPORTED) -> None:
        """Refuse, by its name, any of these settings that does not have the usual value."""
        for entry in self.unusual(names):
            raise unsupported(f"it has {SETTINGS[entry.name].meaning} ({entry})")

    def unnamed(self) -> list[str]:
        """List the hidden settings that the config says nothing about."""
        # TransformerLens 4 takes an activation of None for GELU.
        named = {e.name for e in self.entries if e.name != "act_fn" or e.value is not None}
        return [setting for setting, (keys, _) in HIDDEN.items() if named.isdisjoint(keys)]

    def unscaled(self) -> bool:
        """Say whether the config turns the attention scale off."""
        entry = self.entry("use_attn_scale")
        if entry and entry.value not in (True, False):
            raise GrokError(f"its config has {entry}, which is neither true nor false")
        return entry is not None and not entry.value

    def attention_divisor(self, layout: str) -> float | None:
        """Return what attention scores are divided by, or None for √d_head."""
        if self.unscaled():
            # TransformerLens 4 then ignores attn_scale too, and still divides by √d_head.
            return None if layout == "linear" else 1.0
        if (entry := self.entry("attn_scale")) is None:
            return None
        if isinstance(entry.value, bool | str | None) or not 1e-9 < entry.value < 1e9:
            raise GrokError(f"its config has {entry}, which is no number to divide scores by")
        return float(entry.value)


def disagreement(one: Entry, other: Entry) -> NeedsArgument:
    """Make the error that asks which of two entries is right."""
    cause = f"its configs disagree: one has {one}, and another {other}"
    return NeedsArgument(cause, "config", "config.json")


def _meaning(entry: Entry) -> Value:
    """Return a value that is equal for equal settings, and None for a usual one."""
    value = entry.value.lower() if isinstance(entry.value, str) else entry.value
    usual = SETTINGS[entry.name].usual if entry.name in SETTINGS else (-1,)
    if value is None or value in usual or (entry.name == "use_attn_scale" and value):
        return None
    return str(value)


def _differs(entry: Entry, values: Mapping[str, Value]) -> bool:
    return _meaning(entry) != _meaning(entry._replace(value=values[entry.key]))


def _plain(value: Any) -> Value:
    """Return a config's value as a number, a truth value, a short text or None."""
    parts = mappings_of(value) if isinstance(value, StandIn) else [getattr(value, "__dict__", {})]
    if any(isinstance(form := part.get("approximate"), str) and form == "tanh" for part in parts):
        return "gelu_new"  # torch's GELU module is both forms
    if isinstance(value, StandIn):  # a member of an enum, a node of OmegaConf, or a module
        held = [part["_val"] for part in mappings_of(value) if "_val" in part]
        inner = next(iter([*held, *value.arguments[:1]]), value)
        value = inner if isinstance(inner, str | int | float | None) else type(value)
    value = value.value if isinstance(value, Enum) else value
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):  # safetensors metadata holds only texts
        if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,20})?(e-[0-9]{1,2})?", value):
            return int(value) if value.lstrip("-").isdigit() else float(value)
        return _WORDS.get(value[:9].lower(), " ".join(value[:100].split()))
    if value is None or isinstance(value, int):
        return value
    if (number := number_of(value)) is not None:
        return number if math.isfinite(number) else str(number)
    if isinstance(value, type) and issubclass(value, StandIn):
        return value.name.rpartition(".")[2]
    return getattr(value, "__name__", type(value).__name__)


def _fields(config: object, depth: int) -> dict[str, Any]:
    """Return a dictionary's entries or an object's attributes, with nested ones as dictionaries."""
    if isinstance(config, type):
        return {}
    if isinstance(config, Mapping):
        items = dict(config.items())
    elif hasattr(config, "_asdict"):
        items = config._asdict()
    else:
        names = getattr(config, "__dataclass_fields__", None) or ()
        items = {name: getattr(config, name) for name in names} | getattr(config, "__dict__", {})
    return {
        key_text(key): value if key_text(key).lower() in NAMES else _fields(value, depth - 1)
        for key, value in (items.items() if depth else ())
    }


def _read_json(source: str | os.PathLike[str]) -> object:
    try:
        with user_path(source).open("rb") as file:
            content = file.read(_LARGEST_JSON + 1)
    except FileNotFoundError, ValueError:
        raise GrokError(
            f'The config must be "usual" or a JSON file, and {source} is no file.'
        ) from None
    except OSError as error:
        raise GrokError(f"The config {source} cannot be read: {error.strerror}.") from error
    with suppress(ValueError, RecursionError):
        return json.loads(content)
    raise GrokError(f"The config {source} is not valid JSON of at most 1 MB.")
