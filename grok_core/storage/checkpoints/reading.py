"""The contents of checkpoint files as a run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from grok_core.errors import GrokError, NeedsArgument
from grok_core.models.folding import forward
from grok_core.models.weights import Weights
from grok_core.runs.run import Run
from grok_core.storage.checkpoints import container
from grok_core.storage.checkpoints.config import Config, GivenConfig
from grok_core.storage.checkpoints.config_keys import OPERATION_KEY
from grok_core.storage.checkpoints.contents import Contents
from grok_core.storage.checkpoints.conversion import weights_from
from grok_core.storage.checkpoints.identification import Claims, identify, needs_config
from grok_core.storage.checkpoints.logs import curves_of, even_interval, why_no_curves, with_steps
from grok_core.storage.checkpoints.operations import OPERATIONS
from grok_core.storage.checkpoints.split import certain_split, claimed_split
from grok_core.storage.checkpoints.state_dicts import StateDict
from grok_core.storage.checkpoints.zip_format import BAD_CHECKSUM

_MOST_VALUES = 2 * 10**9  # in all states, which a small file can make of the same few bytes
_MOST_NAMED = 5


@dataclass(frozen=True)
class Limits:
    """A host can be stricter than the library."""

    megabytes: int = container.MOST_MEGABYTES
    admit: Callable[[Weights], None] = lambda _: None  # raises before the network is first run
    pickle_megabytes: int = container.MOST_PICKLE_MEGABYTES


@dataclass(frozen=True)
class Origin:
    """The file's own name, and what its owner said about it."""

    name: str
    operation: str | None = None
    heads: int | None = None
    config: GivenConfig | None = None


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Complete the message of an error in reading a file, and keep its type."""
    try:
        yield
    except NeedsArgument as error:
        cause = f"{name} cannot be opened yet: {error.cause.rstrip('.')}."
        raise type(error)(cause, error.argument, error.value) from error
    except GrokError as error:
        raise GrokError(f"{name} cannot be opened: {str(error).rstrip('.')}.") from error
    except OSError as error:
        raise GrokError(f"{name} cannot be opened: {error.strerror or error}.") from error


def run_of(contents: Contents, origin: Origin, limits: Limits) -> Run:
    """Make a run of every state that is sound. Call it inside `opening`."""
    config = Config.of(contents.config, origin.config)
    config.require_supported()
    end = _end_of_training(contents, config)
    states = contents.states(contents.logs.last_step() if end is None else end)
    guessed = _guessed_settings(config, states[max(states)])
    try:
        last_step, last, damaged = _check_states(states, config, origin.heads, limits)
    except NeedsArgument as error:
        if error.argument == "heads" and guessed and not (origin.config or contents.logs.series):
            raise needs_config(guessed) from error  # a config has the heads too
        raise
    if contents.partly_damaged and not damaged:
        raise GrokError(BAD_CHECKSUM)
    damaged = dict(sorted({**contents.damaged, **damaged}.items()))
    states[last_step].require_usual_mask()

    logs = with_steps(contents.logs, end, _intervals(config), last.p)
    own_logs = logs if last_step == max(states) else logs.at(last_step)
    claimed = claimed_split(contents.train_indices, config, last.p)
    exported = config.first(OPERATION_KEY)
    claims = Claims(
        origin.operation or (str(exported) if exported in OPERATIONS else None),
        claimed,
        config.unnamed(),
        confirmed=origin.config is not None,
        implied=not guessed,
    )
    network, found, doubts = identify(last, own_logs, claims)
    split, split_note = certain_split(contents.train_indices, config, own_logs, network)
    curves = curves_of(logs)

    layout = states[last_step].layout
    warnings = [*_damage_notes(damaged), *doubts, *config.replacements()]
    notes = [split_note, *found, *contents.notes]
    if layout == "linear" and config.unscaled():
        warnings.append(
            "Its config has use_attn_scale = False, but TransformerLens 4 divides the scores by "
            "√d_head all the same, and so does this."
        )
    if contents.history and max(states) not in (
        *contents.history,
        contents.final_step,
        end,
        logs.last_step(),
    ):
        notes.append(f"Its last state names no step, and is shown at {max(states):,}.")
    if curves and contents.final_step is None and not contents.logs.listed_ends():
        notes.append(
            f"Its losses name no steps, and are taken to end at {curves['step'][-1]:,.0f}."
        )
    if not curves and (reason := why_no_curves(logs)):
        notes.append(reason)

    def load_weights(step: int) -> Weights:
        return weights_from(states[step], config, origin.heads)

    return Run(
        origin.name,
        network.task,
        tuple(step for step in states if step not in damaged),
        load_weights,
        curves=curves,
        given_split=split,
        notes=(*warnings, *notes),
        warnings=tuple(warnings),
        damaged=damaged,
        attention_divisor=config.attention_divisor(layout),
    )


def require_same_shapes(weights: Weights, last: Weights) -> None:
    shapes = [{name: w.shape for name, w in each.tensors().items()} for each in (weights, last)]
    if shapes[0] != shapes[1]:
        raise GrokError("its weights have other shapes than the last step's")


def _guessed_settings(config: Config, state: StateDict) -> list[str]:
    """List the hidden settings that neither config settles."""
    # TransformerLens has the paper's names, but gives W_O an axis for the heads.
    papers_code = state.layout == "matrices" and getattr(state.known.get("W_O"), "ndim", 0) == 2
    return [] if config.builds_the_model(papers_code) else config.unnamed()


def _check_states(
    states: Mapping[int, StateDict], config: Config, heads: int | None, limits: Limits
) -> tuple[int, Weights, dict[int, str]]:
    """Return the last sound step with its weights, and what is wrong with each damaged step."""
    if len(states) > 1 and sum(state.size() for state in states.values()) > _MOST_VALUES:
        raise GrokError(f"its states hold more than {_MOST_VALUES:,} values, beyond the limits")
    last: tuple[int, Weights] | None = None
    damaged = {}
    for step in sorted(states, reverse=True):
        if last and states[step].is_finite_and_like(states[last[0]]):
            continue
        try:
            weights = weights_from(states[step], config, heads)
            if last:
                require_same_shapes(weights, last[1])
        except GrokError as error:
            if isinstance(error, NeedsArgument) and last is None:
                raise
            damaged[step] = str(error).rstrip(".")
            continue
        if last is None:
            limits.admit(weights)
            numbers = torch.arange(weights.p)
            if forward(weights, numbers, numbers).logits.norm().isfinite():
                last = step, weights
            else:
                damaged[step] = "its weights are so large that the logits overflow"
    if last is None:
        raise GrokError(damaged[max(states)])
    return *last, damaged


def _damage_notes(damaged: Mapping[int, str]) -> list[str]:
    """Name the damaged steps of a run, in a few sentences at most."""
    notes = [f"Step {step:,} is damaged and left out: {why}." for step, why in damaged.items()]
    if len(notes) > _MOST_NAMED:
        rest = f"So are {len(notes) - _MOST_NAMED + 1:,} more, up to step {max(damaged):,}."
        return [*notes[: _MOST_NAMED - 1], rest]
    return notes


def _intervals(config: Config) -> list[int]:
    values = (config.first(name) for name in ("eval_every", "log_every"))
    return [value for value in values if type(value) is int and value > 0]


def _end_of_training(contents: Contents, config: Config) -> int | None:
    """Return the step up to which the logs run, where the file shows it."""
    if contents.final_step is not None:
        return contents.final_step
    longest = max((len(each.values) for each in contents.logs.series.values()), default=0)
    # A planned number of steps counts only if the log and its interval bear it out.
    planned, intervals = config.first("num_epochs"), _intervals(config)
    planned = planned if type(planned) is int and 0 < planned < 2**31 else 0
    if planned and even_interval(planned + 1, longest, intervals) in intervals:
        return planned
    last_saved = max([*contents.history, *contents.damaged], default=0)
    if last_saved > longest:
        return last_saved
    # Without a last step, series of one length were all logged at the config's interval.
    lengths = {len(each.values) for each in contents.logs.series.values()}
    if intervals and len(lengths) == 1 and not (last_saved or contents.logs.listed_ends()):
        end = (longest - 1) * intervals[0]
        return end if end <= (planned or end) else None
    return None
