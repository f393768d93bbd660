"""From a state dict and its config to `Weights`.

The messages here complete "FILE cannot be opened: ...".
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from grok_core.arguments import whole_number
from grok_core.errors import GrokError, NeedsArgument
from grok_core.models.weights import Weights
from grok_core.runs.settings import LARGEST_D_MLP, MOST_HEADS
from grok_core.storage.checkpoints.config import Config
from grok_core.storage.checkpoints.layouts import in_own_shapes, unsupported
from grok_core.storage.checkpoints.state_dicts import LARGEST_WIDTH, StateDict
from grok_core.tasks.task import LARGEST_MODULUS, SMALLEST_MODULUS


def weights_from(state: StateDict, config: Config, heads: int | None) -> Weights:
    """Return a copy of a state's weights, after checking them against the config and the limits."""
    tensors = state.tensors()
    count = heads or config.count("n_heads")
    if count is not None:
        whole_number("The number of heads", count, 1, MOST_HEADS)
    if config.count("n_key_value_heads") not in (None, count or len(tensors["W_V"])):
        raise unsupported(f"it has grouped-query attention ({config.entry('n_key_value_heads')})")
    tensors = _with_modulus(in_own_shapes(tensors, state.layout, count), config)
    if tensors["W_pos"].ndim == 2 and (positions := len(tensors["W_pos"])) != 3:
        reason = "so it reads a and b without an = token" if positions == 2 else "not 3"
        raise GrokError(
            f"it has {positions} positions, {reason}. Only the input a b = is supported"
        )
    weights = Weights.checked(
        {name: w.clone(memory_format=torch.contiguous_format) for name, w in tensors.items()}
    )
    _require_within_limits(weights)
    _require_fitting(weights, config, heads)
    return with_divisor(weights, config.attention_divisor(state.layout))


def with_divisor(weights: Weights, divisor: float | None) -> Weights:
    """Move another divisor of the attention scores than √d_head into the query."""
    usual = math.sqrt(weights.W_Q.shape[1])
    if divisor is None or divisor == usual:
        return weights
    b_Q = None if weights.b_Q is None else weights.b_Q * (usual / divisor)
    return replace(weights, W_Q=weights.W_Q * (usual / divisor), b_Q=b_Q)


def _with_modulus(tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
    """Drop the tokens that a caller's modulus leaves unused, and put `=` after the numbers."""
    if tensors["W_E"].ndim != 2:
        return tensors
    last, p = tensors["W_E"].shape[1] - 1, config.count("p")
    equals = config.count("equals_token")
    if p in (None, last) and equals in (None, last):
        return tensors
    p = last if p is None else p
    given = any(entry.name == "p" for entry in config.given)
    misfit = f"{'you gave' if given else 'its config has'} p = {p}, but its embedding fits {last}"
    if not SMALLEST_MODULUS <= p <= last:
        raise GrokError(misfit)
    if equals is None and not given:
        cause = f"{misfit}. A config that repeats this p confirms that = is token {p}"
        raise NeedsArgument(cause, "config", "config.json")
    equals = whole_number("equals_token", p if equals is None else equals, p, last)
    outputs = {name: tensors[name][..., :p] for name in ("W_U", "b_U") if name in tensors}
    return tensors | outputs | {"W_E": tensors["W_E"][:, [*range(p), equals]]}


def _require_within_limits(weights: Weights) -> None:
    heads, d_head, d_model = weights.W_Q.shape
    sizes = {
        "modulus": (weights.p, LARGEST_MODULUS),
        "d_model": (d_model, LARGEST_WIDTH),
        "number of heads": (heads, MOST_HEADS),
        "heads' total width": (heads * d_head, LARGEST_WIDTH),
        "number of neurons": (len(weights.W_in), LARGEST_D_MLP),
    }
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise GrokError(f"its {name} is {size:,}, and the limit is {limit:,}")
    whole_number("The modulus", weights.p, SMALLEST_MODULUS, LARGEST_MODULUS)


def _require_fitting(weights: Weights, config: Config, heads: int | None) -> None:
    count, d_head, d_model = weights.W_Q.shape
    claimed = heads or config.count("n_heads")
    if claimed not in (None, count):
        source = "you named" if heads else "its config says"
        raise GrokError(f"{source} {claimed} heads, which does not fit its {count}")
    # A caller can give another network's config by mistake.
    sizes = {"d_model": d_model, "d_head": d_head, "d_mlp": len(weights.W_in)}
    for entry in config.given:
        if entry.name in sizes and entry.value not in (None, -1, sizes[entry.name]):
            raise GrokError(
                f"the given config has {entry}, but its weights fit {sizes[entry.name]}"
            )
