"""Checkpoint files as the code of Nanda et al. saves them: a state dict, bare or under `model`."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import torch

from grok_core.errors import GrokError
from grok_core.network.evaluation import Network
from grok_core.network.loss import score
from grok_core.network.task import Task, smallest_factor
from grok_core.network.weights import Weights
from grok_core.runs.run import Run

KEYS = {
    "embed.W_E": "W_E",
    "pos_embed.W_pos": "W_pos",
    **{f"blocks.0.attn.{name}": name for name in ("W_K", "W_Q", "W_V", "W_O")},
    **{f"blocks.0.mlp.{name}": name for name in ("W_in", "b_in", "W_out", "b_out")},
    "unembed.W_U": "W_U",
}
_CAUSAL_MASK = "blocks.0.attn.mask"


def read_paper_checkpoint(path: Path, operation: str | None = None) -> Run:
    """The split is left unknown: these files rarely give it, and a guess gives wrong figures."""
    try:
        saved = _load(path)
        weights = _weights_in(saved)
        task = Task(weights.p, operation) if operation else _task_of(weights)
    except GrokError as error:
        raise GrokError(f"{path.name} cannot be opened: {str(error).rstrip('.')}.") from error
    step = saved.get("epoch")
    return Run(path.name, task, (step if isinstance(step, int) else 0,), lambda _: weights)


def _load(path: Path) -> Mapping[object, object]:
    try:
        with warnings.catch_warnings(action="ignore"):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise GrokError(error.strerror or "it cannot be read") from error
    except Exception as error:  # torch raises many kinds, by where in the file it fails
        if "Unsupported global" in str(error):
            raise GrokError(
                "it holds pickled Python objects, which are not loaded because they can run code"
            ) from error
        raise GrokError("it is cut short or is no PyTorch checkpoint") from error
    if not isinstance(saved, Mapping):
        raise GrokError("it holds no state dict")
    return saved


def _weights_in(saved: Mapping[object, object]) -> Weights:
    state = saved.get("model", saved)
    if not isinstance(state, Mapping) or "embed.W_E" not in state:
        raise GrokError("it holds no weights in the paper's layout (there is no embed.W_E)")
    if unknown := [key for key in state if key not in KEYS and key != _CAUSAL_MASK]:
        raise GrokError(
            f"it holds {unknown[0]!r}, which the paper's one-layer network without LayerNorm lacks"
        )
    config = saved.get("config")
    activation = config.get("act_type", "relu") if isinstance(config, Mapping) else "relu"
    if str(activation).lower() != "relu":
        raise GrokError(f"its activation is {activation!r}, and only ReLU is supported")
    tensors = {name: state[key] for key, name in KEYS.items() if key in state}
    if not all(isinstance(t, torch.Tensor) and t.layout == torch.strided for t in tensors.values()):
        raise GrokError("some of its weights are not plain tensors")
    return Weights.checked(tensors)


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
            "with --operation"
        )
    return max(accuracies, key=accuracies.__getitem__)
