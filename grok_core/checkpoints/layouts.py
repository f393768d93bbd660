"""The names and shapes under which other tools keep the same network."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeGuard

import torch
from torch import Tensor

from grok_core.errors import GrokError, require_one_of, require_whole_number
from grok_core.network.task import LARGEST_MODULUS
from grok_core.network.weights import Weights
from grok_core.training.recipes import LARGEST_D_MLP, MOST_HEADS

LAYOUTS = ("paper", "transformer-lens", "transformer-lens-4")
LARGEST_WIDTH = 2048  # of d_model, and of all heads together

# The paper and TransformerLens 2 and 3 use these names, with different shapes.
KEYS = frozendict(
    {
        "embed.W_E": "W_E",
        "pos_embed.W_pos": "W_pos",
        **{f"blocks.0.attn.{name}": name for name in ("W_K", "W_Q", "W_V", "W_O")},
        **{f"blocks.0.mlp.{name}": name for name in ("W_in", "b_in", "W_out", "b_out")},
        "unembed.W_U": "W_U",
    }
)
_WITH_BIASES = (
    KEYS | {f"blocks.0.attn.b_{part}": f"b_{part}" for part in "KQVO"} | {"unembed.b_U": "b_U"}
)
_LINEAR_KEYS = {
    "embed.weight": "W_E",
    "pos_embed.weight": "W_pos",
    **{
        f"{module}.{kind}": f"{letter}_{name}"
        for module, name in {
            **{f"blocks.0.attn.{part.lower()}": part for part in "KQVO"},
            **{f"blocks.0.mlp.{part}": part for part in ("in", "out")},
            "unembed": "U",
        }.items()
        for kind, letter in {"weight": "W", "bias": "b"}.items()
    },
}
_OWN_KEYS = {field.name: field.name for field in fields(Weights)}
_MASK, _IGNORE = "blocks.0.attn.mask", "blocks.0.attn.IGNORE"
_QUANTIZATION_TYPE = re.compile(r"torch\.(q|bits|float4|float8_e8|u?int[1-7]$)")
_WRAPPER_PREFIX = re.compile(r"^(module\.|_orig_mod\.|model\.)+")

# Settings that change what the same weights compute: their harmless values, and what else means.
_CONFIG = {
    "n_layers": ((1,), "more than one layer"),
    "num_layers": ((1,), "more than one layer"),
    "normalization_type": ((None,), "LayerNorm"),
    "use_ln": ((False,), "LayerNorm"),
    "post_embedding_ln": ((False,), "LayerNorm"),
    "use_qk_norm": ((False,), "normalised queries and keys"),
    "attn_only": ((False,), "no MLP"),
    "gated_mlp": ((False,), "a gated MLP"),
    "parallel_attn_mlp": ((False,), "attention beside the MLP"),
    "positional_embedding_type": (("standard",), "another kind of positions"),
    "use_local_attn": ((False,), "local attention"),
    "attn_scores_soft_cap": ((-1, 0), "capped scores"),
    "output_logits_soft_cap": ((-1, 0), "capped logits"),
    "scale_embedding": ((False,), "scaled embeddings"),
}
_KINDS_OF_WEIGHT = {
    "more than one layer": r"^blocks\.[1-9]",
    "LayerNorm": r"(^|\.)ln|norm",
    "an unknown weight": "",
}
_UNSUPPORTED = "Only one layer of attention and ReLU neurons, without LayerNorm, is supported"


def key_text(key: object) -> str:
    """A key from a file as text. Writing out any other kind could take unbounded memory."""
    return key if isinstance(key, str) else f"<{type(key).__name__}>"


def is_plain_tensor(value: object) -> TypeGuard[Tensor]:
    """Whether it is a dense tensor of real values, of a type that torch can compute with."""
    return (
        isinstance(value, Tensor)
        and value.layout == torch.strided
        and value.is_cpu
        and not (value.is_nested or value.is_complex())
        and (value.is_floating_point() or not value.is_neg())
        and not _QUANTIZATION_TYPE.match(str(value.dtype))
    )


def is_state_dict(candidate: object) -> bool:
    if not isinstance(candidate, Mapping):
        return False
    return any(
        _WRAPPER_PREFIX.sub("", key_text(key)) in ("embed.W_E", "embed.weight", "W_E")
        for key in candidate
    )


def activation_in(config: Mapping[str, Any]) -> str | None:
    return next((str(config[key]) for key in ("act_fn", "act_type") if config.get(key)), None)


def require_supported(config: Mapping[str, Any]) -> None:
    if (activation := activation_in(config) or "relu").lower() != "relu":
        raise GrokError(f"its activation is {activation[:40]!r}. {_UNSUPPORTED}")
    for key, (harmless, meaning) in _CONFIG.items():
        if config.get(key) is not None and config[key] not in harmless:
            raise GrokError(f"it has {meaning} ({key} = {str(config[key])[:40]}). {_UNSUPPORTED}")


def weights_from(state: Mapping[Any, Any], config: Mapping[str, Any], heads: int | None) -> Weights:
    named = {_WRAPPER_PREFIX.sub("", key_text(key)): value for key, value in state.items()}
    keys = (
        _LINEAR_KEYS if "embed.weight" in named else _OWN_KEYS if "W_E" in named else _WITH_BIASES
    )
    if unknown := sorted(named.keys() - keys.keys() - {_MASK, _IGNORE}):
        for kind, pattern in _KINDS_OF_WEIGHT.items():
            for key in filter(re.compile(pattern).search, unknown):
                raise GrokError(f"it has {kind} ({key[:60]!r}). {_UNSUPPORTED}")
    tensors = {name: named[key] for key, name in keys.items() if key in named}
    _require_modest(tensors)

    if keys is _LINEAR_KEYS:
        tensors = _from_linear(tensors, heads or config.get("n_heads"))
    elif "W_O" in tensors and tensors["W_O"].ndim == 3:
        tensors = _transposed(tensors | {"W_O": tensors["W_O"].flatten(0, 1)})
    if (
        "W_pos" in tensors
        and tensors["W_pos"].ndim == 2
        and (positions := len(tensors["W_pos"])) != 3
    ):
        reason = "so it reads a and b without an = token" if positions == 2 else "not 3"
        raise GrokError(
            f"it has {positions} positions, {reason}. Only the input a b = is supported"
        )
    weights = Weights.checked(
        {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }
    )
    _require_consistent(weights, config, heads)
    return _with_usual_scale(weights, config)


def paper_can_hold(weights: Weights) -> bool:
    return not any(w.any() for name, w in weights.tensors().items() if name not in KEYS.values())


def config_of(weights: Weights, layout: str) -> dict[str, Any]:
    """What builds the model that loads these weights in this layout."""
    heads, d_head, d_model = weights.W_Q.shape
    return {
        "n_layers": 1,
        "n_ctx": 3,
        "n_heads": heads,
        "d_head": d_head,
        "d_model": d_model,
        "d_mlp": len(weights.W_in),
        "d_vocab": weights.p + 1,
        "d_vocab_out": weights.p + 1 if layout == "paper" else weights.W_U.shape[1],
        "act_fn": "relu",
        "normalization_type": None,
    }


def state_dict_of(weights: Weights, layout: str) -> dict[str, Tensor]:
    require_one_of("The layout", layout, LAYOUTS)
    tensors, mask = weights.tensors(), torch.ones(3, 3).tril()
    if layout == "paper":
        if not paper_can_hold(weights):
            raise GrokError(
                "The paper's layout has no place for this network's attention and unembedding "
                "biases. Use transformer-lens."
            )
        tensors["W_U"] = torch.nn.functional.pad(
            weights.W_U, (0, weights.p + 1 - weights.W_U.shape[1])
        )
        return {key: tensors[name] for key, name in KEYS.items()} | {_MASK: mask}

    heads, d_head, d_model = weights.W_Q.shape
    zeros = {f"b_{part}": torch.zeros(heads, d_head) for part in "KQV"}
    tensors = (
        zeros | {"b_O": torch.zeros(d_model), "b_U": torch.zeros_like(weights.W_U[0])} | tensors
    )
    if layout == "transformer-lens":
        tensors = _transposed(tensors)
        tensors["W_O"] = tensors["W_O"].unflatten(0, (heads, d_head))
        buffers = {_MASK: mask.bool(), _IGNORE: torch.tensor(-torch.inf)}
        return {key: tensors[name].contiguous() for key, name in _WITH_BIASES.items()} | buffers
    tensors |= {name: tensors[name].flatten(0, 1) for name in (*zeros, "W_K", "W_Q", "W_V")}
    tensors |= {name: tensors[name].T for name in ("W_E", "W_U")}
    return {key: tensors[name].contiguous() for key, name in _LINEAR_KEYS.items()}


def _transposed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """TransformerLens multiplies from the right where the paper does from the left."""
    return {
        name: tensor.mT
        if name[0] == "W" and name not in ("W_pos", "W_U") and tensor.ndim > 1
        else tensor
        for name, tensor in tensors.items()
    }


def _from_linear(tensors: Mapping[str, Tensor], heads: object) -> dict[str, Tensor]:
    if heads is None:
        raise GrokError(
            "its number of heads is unknown, as this layout keeps that only in a config. "
            "Give it with --heads, or under Options on the page"
        )
    require_whole_number("The number of heads", heads, 1, MOST_HEADS)
    converted = {}
    for name, tensor in tensors.items():
        if name[2:] in ("K", "Q", "V"):
            if len(tensor) % int(heads):  # type: ignore[call-overload]
                raise GrokError(
                    f"its attention is {len(tensor)} wide, which {heads} heads cannot share"
                )
            tensor = tensor.unflatten(0, (heads, -1))
        converted[name] = tensor.mT if name in ("W_E", "W_U") and tensor.ndim == 2 else tensor
    return converted


def _require_modest(tensors: Mapping[str, Any]) -> None:
    """Before any copy: a tiny file can describe a huge tensor by repeating one number."""
    for name, tensor in tensors.items():
        if not is_plain_tensor(tensor):
            raise GrokError("some of its weights are not plain tensors")
        if tensor.ndim == 0 or tensor.numel() == 0:
            raise GrokError(f"{name} has the unusable shape {tuple(tensor.shape)}")
        if tensor.numel() > LARGEST_D_MLP * LARGEST_WIDTH:
            raise GrokError(
                f"{name} has the shape {tuple(tensor.shape)}, beyond the limits on size"
            )


def _require_consistent(weights: Weights, config: Mapping[str, Any], heads: int | None) -> None:
    count, d_head, d_model = weights.W_Q.shape
    sizes = {
        "modulus": (weights.p, LARGEST_MODULUS),
        "d_model": (d_model, LARGEST_WIDTH),
        "number of heads": (count, MOST_HEADS),
        "heads' total width": (count * d_head, LARGEST_WIDTH),
        "number of neurons": (len(weights.W_in), LARGEST_D_MLP),
    }
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise GrokError(f"its {name} is {size:,}, and the limit is {limit:,}")
    for source, claimed in {"its config says": config.get("n_heads"), "you named": heads}.items():
        if claimed not in (None, count):
            raise GrokError(f"{source} {str(claimed)[:20]} heads, which does not fit its {count}")
    if config.get("p") not in (None, weights.p):
        raise GrokError(
            f"its config has p = {str(config['p'])[:20]}, but its embedding fits {weights.p}"
        )


def _with_usual_scale(weights: Weights, config: Mapping[str, Any]) -> Weights:
    """Scores are divided by sqrt(d_head) here. Any other divisor goes into the query."""
    usual = math.sqrt(weights.W_Q.shape[1])
    divisor = 1.0 if config.get("use_attn_scale") is False else config.get("attn_scale")
    if not isinstance(divisor, int | float) or not divisor > 0 or divisor == usual:
        return weights
    b_Q = None if weights.b_Q is None else weights.b_Q * (usual / divisor)
    return replace(weights, W_Q=weights.W_Q * (usual / divisor), b_Q=b_Q)
