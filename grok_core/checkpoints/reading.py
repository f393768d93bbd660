"""A checkpoint file as a run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from grok_core.checkpoints import container, history, layouts
from grok_core.checkpoints.pickles import StandIn
from grok_core.errors import GrokError, require_one_of, require_whole_number
from grok_core.network.evaluation import Network
from grok_core.network.loss import score
from grok_core.network.task import Task, smallest_factor
from grok_core.network.weights import Weights
from grok_core.runs.run import Run
from grok_core.training.recipes import MOST_HEADS

OPERATIONS = ("add", "sub", "mul")


@dataclass(frozen=True)
class Limits:
    """A host can be stricter than the library."""

    megabytes: int = container.MOST_MEGABYTES
    admit: Callable[[Weights], None] = lambda _: None  # raises before the network is first run
    pickle_megabytes: int = container.MOST_PICKLE_MEGABYTES


def read_checkpoint(
    path: Path, name: str, operation: str | None, heads: int | None, limits: Limits
) -> Run:
    """`name` stands for the file in messages and reports."""
    if operation is not None:
        require_one_of("A file's operation", operation, OPERATIONS)
    if heads is not None:
        require_whole_number("The number of heads", heads, 1, MOST_HEADS)
    with opening(name):
        saved = container.load(path, limits.megabytes, limits.pickle_megabytes)
        states, config = history.states_in(saved), _config_in(saved)
        layouts.require_supported(config)
        last = layouts.weights_from(states[max(states)], config, heads)
        limits.admit(last)
        task = Task(last.p, operation) if operation else _task_of(last)
        split, split_note = history.split_in(saved, config, Network(last, task))

    def load_weights(step: int) -> Weights:
        with opening(f"Step {step:,} of {name}"):
            weights = layouts.weights_from(states[step], config, heads)
            if _shapes(weights) != _shapes(last):
                raise GrokError("its weights have other shapes than the last step's")
            return weights

    notes = [split_note]
    if operation is None:
        notes.append("The operation was found from its own answers.")
    if layouts.activation_in(config) is None:
        notes.append("The file does not name its activation, so it is taken to be ReLU.")
    curves = history.curves_in(saved)
    return Run(name, task, tuple(states), load_weights, None, curves, split, tuple(notes))


@contextmanager
def opening(name: str) -> Iterator[None]:
    try:
        yield
    except GrokError as error:
        raise GrokError(f"{name} cannot be opened: {str(error).rstrip('.')}.") from error
    except OSError as error:
        raise GrokError(f"{name} cannot be opened: {error.strerror or error}.") from error


def _config_in(saved: Mapping[Any, Any]) -> dict[str, Any]:
    """Only its plain values."""
    config = next((saved[key] for key in ("config", "cfg", "args") if key in saved), None)
    config = config.attributes if isinstance(config, StandIn) else config
    items = config.items() if isinstance(config, Mapping) else ()
    values = {
        layouts.key_text(key): v.item() if isinstance(v, np.generic) else v for key, v in items
    }
    return {key: value for key, value in values.items() if isinstance(value, str | Real)}


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in weights.tensors().items()}


def _task_of(weights: Weights) -> Task:
    """The operation that the network's own answers point to."""
    p = weights.p
    logits = Network(weights, Task(p)).logits[1:, 1:]  # at a zero, the operations' answers overlap
    prime = smallest_factor(p) == p
    tasks = [Task(p, operation) for operation in ("add", "sub", "mul")[: 3 if prime else 2]]
    accuracies = {task: score(logits, task.answers[1:, 1:]).accuracy for task in tasks}
    best, second = sorted(accuracies.values(), reverse=True)[:2]
    # Having only memorised a small training set already puts a network well above chance.
    if best < min(3 * max(second, 1 / p), 0.75):
        raise GrokError(
            "its answers match none of add, sub and mul. If it is untrained, name its operation "
            "with --operation, or under Options on the page"
        )
    return max(accuracies, key=accuracies.__getitem__)
