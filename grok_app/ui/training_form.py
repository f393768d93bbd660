"""The form of the Train now page. Each option is in the URL, such as `new_weight_decay`."""

from typing import Any

import streamlit as st

from grok_app.training_options import TRAINING_OPTIONS, TrainingOption
from grok_app.ui import controls, url_state
from grok_core import GrokError, Settings

_LARGEST = 2**53 - 1  # that a browser holds exactly


def training_form() -> dict[str, Any]:
    """Draw the options, and return them for `Settings.of`, which says why one is wrong."""
    choices: dict[str, Any] = {}
    switches, fields = st.container(horizontal=True, gap="large"), st.container(horizontal=True)
    for option in TRAINING_OPTIONS:
        if option.in_form and option.choices:
            with switches:
                labels = dict(option.choices)
                choices[option.name] = controls.switch(option.label, f"new_{option.name}", labels)
        elif option.in_form:
            with fields:
                choices[option.name] = _number_field(option, choices)
    return choices


def set_by_visitor(choices: dict[str, Any]) -> dict[str, Any]:
    """Keep those of the options that do not merely show their default."""
    return {name: value for name, value in choices.items() if url_state.text_of(f"new_{name}")}


def _number_field(option: TrainingOption, earlier: dict[str, Any]) -> Any:
    try:
        default = getattr(Settings.of(**earlier), option.name)
    except GrokError:  # shown once all the options are read
        default = getattr(Settings.of(earlier["recipe"]), option.name)
    whole = option.kind is int
    parse = url_state.whole_number(option.label, -_LARGEST, _LARGEST) if whole else _real_number
    # A default that can change shows as a placeholder, because a new value in the field would
    # arrive a moment later and undo what the visitor is typing there.
    link = url_state.linked(f"new_{option.name}", None if option.follows_others else default, parse)
    typed = st.number_input(
        option.label,
        value=link.value,
        step=option.step,
        format="%d" if whole else "%g",
        help=option.help,
        placeholder=f"{default:g} (default)",
        width=165,
        **link.options,
    )
    return default if typed is None else typed


def _real_number(text: str) -> float:
    try:
        if abs(value := float(text)) < _LARGEST:
            return value
    except ValueError:
        pass
    raise GrokError(f"It must be a number, not {text[:40]!r}.")
