"""The form in which a visitor gives or corrects what a checkpoint file does not show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from grok_core import GrokError, Run, Weights
from grok_core.runs.settings import MOST_HEADS
from grok_core.storage.checkpoints.config import Value
from grok_core.storage.checkpoints.operations import OPERATIONS
from grok_core.storage.checkpoints.reading import Origin
from grok_core.tasks.task import LARGEST_MODULUS, SMALLEST_MODULUS

_USUAL_SCALE = "√d_head"
# For each setting that a state dict hides: its label, and its values by name, the usual one first.
_CHOICES: dict[str, tuple[str, dict[str, Value]]] = {
    "act_fn": ("Activation", {"ReLU": "relu", "GELU": "gelu", "SiLU": "silu", "Another": "other"}),
    "attn_scale": ("Attention scores divided by", {_USUAL_SCALE: -1, "1 (not scaled)": 1}),
    "normalization_type": ("Norm", {"None": None, "LayerNorm": "LNPre", "RMSNorm": "RMSPre"}),
    "positional_embedding_type": (
        "Positions",
        {"Learned": "standard", "Shortformer": "shortformer", "ALiBi": "alibi"},
    ),
}
HIDDEN_SETTINGS = tuple(_CHOICES)
ALL_SETTINGS = ("operation", "p", "heads", *HIDDEN_SETTINGS)


def settings_used(run: Run, weights: Weights) -> dict[str, Any]:
    """Return what a file was opened with, as the form shows it."""
    heads, d_head, _ = weights.W_Q.shape
    used = {name: next(iter(options)) for name, (_, options) in _CHOICES.items()}
    if (divisor := run.attention_divisor) and not math.isclose(divisor, math.sqrt(d_head)):
        used["attn_scale"] = "1 (not scaled)" if divisor == 1 else f"{divisor:g}"
    return {"operation": run.task.operation, "p": run.task.p, "heads": heads, **used}


def fields(names: Sequence[str], values: Mapping[str, Any], key: str) -> None:
    """Draw a form's fields, which start at `values` or else empty."""
    with st.container(horizontal=True):
        for name in names:
            _field(name, values.get(name), {"key": f"{key}_{name}", "width": 190})


def changes(names: Sequence[str], values: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return those of the same `fields` that the visitor has changed."""
    chosen = {name: st.session_state.get(f"{key}_{name}") for name in names}
    return {name: new for name, new in chosen.items() if new not in (None, values.get(name))}


def _field(name: str, value: Any, shared: dict[str, Any]) -> Any:
    if name == "operation":
        index = None if value is None else OPERATIONS.index(value)
        return st.selectbox("Operation", OPERATIONS, index, **shared)
    if name == "heads":
        return st.number_input("Attention heads", 1, MOST_HEADS, value, **shared)
    if name == "p":
        tokens = "The numbers are the first tokens, and = is the next one."
        return st.number_input(
            "Modulus", SMALLEST_MODULUS, LARGEST_MODULUS, value, help=tokens, **shared
        )
    label, choices = _CHOICES[name]
    options = list(dict.fromkeys([*choices, *([value] if value else [])]))
    return st.selectbox(
        label,
        options,
        None if value is None else options.index(value),
        placeholder=options[0],
        accept_new_options=name == "attn_scale",
        **shared,
    )


def with_settings(origin: Origin, changed: Mapping[str, Any]) -> Origin:
    """Add a form's changes to what was said about a file."""
    config = dict(origin.config) if isinstance(origin.config, dict) else {}
    for name, value in changed.items():
        if name == "p":
            config[name] = value
        elif name in _CHOICES:
            choices = _CHOICES[name][1]
            config[name] = choices[value] if value in choices else _divisor(value)
    return replace(
        origin,
        operation=changed.get("operation", origin.operation),
        heads=changed.get("heads", origin.heads),
        config=config or origin.config,
    )


def _divisor(text: str) -> float:
    try:
        if 0 < (divisor := float(text)) < math.inf:
            return divisor
    except ValueError:
        pass
    raise GrokError(f"Attention scores must be divided by a positive number, not {text[:20]!r}.")
