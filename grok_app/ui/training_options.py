"""The options of the Train now page. Each is a choice in the URL, such as `new_weight_decay`."""

from typing import Any

import streamlit as st

from grok_app.ui import controls, url_state
from grok_core import GrokError, Settings
from grok_core.runs.settings import ATTENTION, RECIPES

_RECIPE_LABELS = {"quick": "Quick: seconds", "paper": "Paper: minutes"}
_OPERATION_LABELS = {"add": "a + b", "sub": "a − b", "mul": "a × b", "random": "Random labels"}
# Their defaults follow the options before them. Each shows as a placeholder, because a new value
# in the field would arrive a moment later and undo what the visitor is typing there.
_FOLLOWING = ("train_fraction", "lr", "weight_decay", "steps")
_LARGEST = 2**53 - 1  # that a browser holds exactly


def training_options() -> dict[str, Any]:
    """Draw the options, and return them for `Settings.of`, which says why one is wrong."""
    choices: dict[str, Any] = {}

    def pick(name: str, labels: dict[str, str]) -> None:
        choices[name] = controls.switch(name.title(), f"new_{name}", labels)

    def number(name: str, label: str, step: float, help: str) -> None:
        try:
            default = getattr(Settings.of(**choices), name)
        except GrokError:  # shown once all the options are read
            default = getattr(Settings.of(choices["recipe"]), name)
        whole = isinstance(default, int)
        parse = url_state.whole_number(label, -_LARGEST, _LARGEST) if whole else _real_number
        link = url_state.linked(f"new_{name}", None if name in _FOLLOWING else default, parse)
        typed = st.number_input(
            label,
            value=link.value,
            step=step,
            format="%d" if whole else "%g",
            help=help,
            placeholder=f"{default:g} (default)",
            width=165,
            **link.options,
        )
        choices[name] = default if typed is None else typed

    with st.container(horizontal=True, gap="large"):
        pick("recipe", {name: _RECIPE_LABELS[name] for name in RECIPES})
        pick("operation", _OPERATION_LABELS)
        pick("attention", {name: name.title() for name in ATTENTION})
    with st.container(horizontal=True):
        number("p", "Modulus", 1, "From 5 to 509. Multiplication needs a prime.")
        number(
            "train_fraction", "Training fraction", 0.05, "The share of all pairs that it may see."
        )
        number("seed", "Seed", 1, "Chooses the training pairs and the first weights.")
        number("lr", "Learning rate", 0.001, "The size of Adam's steps.")
        number("weight_decay", "Weight decay", 0.5, "The pull towards small weights. Try 0.")
        number("steps", "Step limit", 500, "The quick recipe stops earlier once it has settled.")
        number("d_model", "Model width", 16, "The length of a number's embedding (d_model).")
        number("d_mlp", "Neurons", 64, "The width of the hidden layer (d_mlp).")
        number("heads", "Attention heads", 1, "They must divide the model width.")
    return choices


def set_by_visitor(choices: dict[str, Any]) -> dict[str, Any]:
    """Keep those of the options that do not merely show their default."""
    return {name: value for name, value in choices.items() if url_state.text_of(f"new_{name}")}


def _real_number(text: str) -> float:
    try:
        if abs(value := float(text)) < _LARGEST:
            return value
    except ValueError:
        pass
    raise GrokError(f"It must be a number, not {text[:40]!r}.")
