"""What a saved object holds: states by step, config entries, logs and training indices.

The messages here complete "FILE cannot be opened: ...".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

from torch import Tensor

from grok_core.errors import GrokError
from grok_core.storage.checkpoints.config import Entry, entries_in
from grok_core.storage.checkpoints.container import Saved
from grok_core.storage.checkpoints.logs import (
    Logs,
    logs_in,
    rising_steps,
    series_by_row,
    single_values,
    step_in,
)
from grok_core.storage.checkpoints.sections import Section, by_step, sections_of
from grok_core.storage.checkpoints.stand_ins import (
    StandIn,
    elements_of,
    is_whole_model,
    key_text,
    numbers_of,
)
from grok_core.storage.checkpoints.state_dicts import StateDict, is_side_copy, state_dict_in

MOST_STATES = 20_000
WRAPPERS = ("model", "state_dict", "model_state_dict", "model_state", "net", "weights")
HISTORIES = frozendict(state_dicts="epochs", checkpoints="checkpoint_epochs")
_STEP_LISTS = ("checkpoint_epochs", "checkpoint_steps", "epochs", "steps")
_MOST_KEYS_TRIED, _MOST_LISTS_TRIED = 50, 500


@dataclass(frozen=True, eq=False)
class Contents:
    """`final` is the state that was saved last. It may have no step, or be in `history` too."""

    final: StateDict | None
    final_step: int | None
    history: Mapping[int, StateDict]
    config: Sequence[Entry]
    logs: Logs
    train_indices: Tensor
    notes: Sequence[str] = ()
    damaged: Mapping[int, str] = field(default_factory=dict)  # why a step could not be read
    partly_damaged: bool = False  # some tensor does not match its checksum

    def states(self, last_logged: int = 0) -> dict[int, StateDict]:
        """Return every state by its step, in order."""
        last = max(self.history, default=-1)
        if self.final is None or (self.history and self.history[last].equals(self.final)):
            return dict(self.history)
        step = last_logged if self.final_step is None else self.final_step
        return {**self.history, max(step, last + 1): self.final}


class NoWeightsError(GrokError):
    """A sound file that holds no network, such as an optimizer's state."""


def contents_of(saved: Saved) -> Contents:
    """Search a saved object for a network and for what it says about its training."""
    content = saved.content
    if is_whole_model(content):
        raise _whole_model_error(content)
    if items := elements_of(content):  # a history, or a tuple such as (model, optimizer, config)
        parts = {f"item {index}": item for index, item in enumerate(items[:_MOST_KEYS_TRIED])}
        content = {"states": items} if all(map(_state_of, items[:2])) else parts
    elif by_step(content):
        content = {"states": content}
    sections = sections_of(content)
    found = [(s, state) for s in sections if (state := state_dict_in(s.entries))]
    found.sort(key=lambda each: _rank(each[0].path))
    notes: list[str] = []
    rows = _history_in(sections, bool(found), notes)
    logs = logs_in(sections)
    if not found and not rows:
        raise _no_weights_error(sections, logs)

    final, final_step = None, None
    if found:
        (path, _), final = found[0]
        if any(not final.equals(other) for _, other in found[1:_MOST_KEYS_TRIED]):
            notes.append(f"It holds several networks. The one under {'.'.join(path)!r} is opened.")
        notes += [final.note] if final.note else []
        around = [s for s in sections if path[: len(s.path)] == s.path][::-1]
        around += [s for s in sections if s.path[-1:] in [("meta",), ("metadata",), ("info",)]]
        named = (step_in(s.entries, max(logs.listed_ends(), default=-2)) for s in around)
        final_step = next((step for step in named if step is not None), None)
    by_row = series_by_row((step, values) for step, (_, values, _) in rows.items())
    names = ("train_indices", "train_idx")
    indices = next((s.entries[key] for s in sections for key in names if key in s.entries), None)
    # Each checkpoint of a history may carry the config.
    newest = sections_of(rows[max(rows)][2]) if rows else []
    return Contents(
        final,
        final_step,
        {step: state for step, (state, _, _) in rows.items()},
        entries_in([*sections, *newest]),
        replace(logs, series=by_row | dict(logs.series)),
        numbers_of(indices),
        notes,
        partly_damaged=saved.partly_damaged,
    )


def _rank(path: tuple[str, ...]) -> tuple[bool, int, int]:
    """Order the places of state dicts: the model itself before its copies, outer before inner."""
    wrapper = WRAPPERS.index(path[-1]) if path and path[-1] in WRAPPERS else len(WRAPPERS)
    return is_side_copy(".".join(path)), len(path), wrapper


def _state_of(checkpoint: object) -> StateDict | None:
    """Return the network of one entry in a history, which is a state dict or wraps one."""
    if not isinstance(checkpoint, Mapping):
        return None
    inner = sorted(
        islice(checkpoint.items(), _MOST_KEYS_TRIED), key=lambda item: _rank((key_text(item[0]),))
    )
    places = [checkpoint, *(value for _, value in inner if isinstance(value, Mapping))]
    return next(filter(None, map(state_dict_in, places[:5])), None)


def _history_in(
    sections: Sequence[Section], has_final: bool, notes: list[str]
) -> dict[int, tuple[StateDict, dict[str, float], Any]]:
    """Find a list or a dictionary of states. Return each with its logged values and its entry."""
    lists = {
        id(value): (section.entries, key_text(key)[:40], value)
        for section in sections
        for key, value in section.entries.items()
        if isinstance(value, Mapping) or elements_of(value)
    }
    for section, name, value in islice(lists.values(), _MOST_LISTS_TRIED):
        listed = by_step(value) or by_step(_as_dictionary(value))
        entries = list(listed.values()) or elements_of(value)
        if not entries or not (_state_of(entries[0]) or _state_of(entries[-1])):
            continue
        if len(entries) > MOST_STATES:
            raise GrokError(f"it holds {len(entries):,} states, and the limit is {MOST_STATES:,}")
        steps = list(listed) or _steps_beside(section, name, entries)
        if not steps and has_final:
            notes.append(f"Its {name} are left out, as it does not list their steps.")
            continue
        if not steps:
            notes.append(f"It does not list the steps of its {name}, so they are numbered.")
        # An entry without a network is kept, so that it is named as damaged.
        return {
            step: (
                _state_of(entry) or StateDict("own", {}, {}),
                single_values(entry) if isinstance(entry, Mapping) else {},
                entry,
            )
            for step, entry in zip(steps or range(len(entries)), entries, strict=True)
        }
    return {}


def _as_dictionary(value: object) -> dict[int, Any]:
    """Read a list of pairs of a step and a state. Anything else gives an empty dictionary."""
    pairs = takewhile(lambda pair: len(pair) == 2, map(elements_of, elements_of(value)))
    found = {step: state for step, state in pairs if type(step) is int}
    return found if len(found) == len(elements_of(value)) else {}


def _steps_beside(section: Mapping[Any, Any], name: str, entries: Sequence[Any]) -> list[int]:
    """Return the steps of a list of states, from its own entries or from a list beside it."""
    own = rising_steps([step_in(e) if isinstance(e, Mapping) else None for e in entries])
    stem = name.removesuffix("s")
    keys = (HISTORIES.get(name), f"{stem}_epochs", f"{stem}_steps", *_STEP_LISTS)
    lists = {key: numbers_of(section[key]) for key in keys if key in section}
    for key, values in lists.items():
        if len(values) == len(entries):
            if rising_steps(values) is None:
                raise GrokError(f"its {key} are not whole numbers in rising order")
            return [int(step) for step in values.tolist()]
    if own is None and (key := HISTORIES.get(name)) in lists and elements_of(section[key]):
        raise GrokError(f"it has {len(entries):,} {name} but {len(lists[key]):,} {key}")
    return [] if own is None else [int(step) for step in own.tolist()]


def _whole_model_error(model: StandIn) -> GrokError:
    return GrokError(
        f"it holds pickled Python objects ({model.name[-80:]}): a whole model, which needs its own "
        "code to run. Save model.state_dict() instead"
    )


def _no_weights_error(sections: Sequence[Section], logs: Logs) -> GrokError:
    values = [(key, value) for section in sections for key, value in section.entries.items()]
    for _, value in values:
        if is_whole_model(value):
            return _whole_model_error(value)
    names = (key for key, value in values if isinstance(value, Tensor) and "." in key_text(key))
    if shown := ", ".join(repr(name[:40]) for name in islice(names, 3)):
        return NoWeightsError(
            f"its weights ({shown}, …) are not those of a transformer from the paper's code or "
            "from TransformerLens"
        )
    if logs.series:
        return NoWeightsError("it holds only loss curves, and no weights")
    return NoWeightsError("it holds no state dict, and so no weights")
