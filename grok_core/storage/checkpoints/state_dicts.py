"""Finding one network's tensors among the keys of a state dict.

The messages here complete "FILE cannot be opened: ...".
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from grok_core.errors import GrokError
from grok_core.models.architecture import Architecture, block_count
from grok_core.runs.settings import LARGEST_D_MLP
from grok_core.storage.checkpoints.layouts import LAYOUT_KEYS, unsupported, weight_name
from grok_core.storage.checkpoints.stand_ins import DamagedTensor, NumpyArray, key_text, tensor_of

LARGEST_WIDTH = 2048  # of d_model, and of all heads together

_MOST_KEYS, _LONGEST_KEY, _MOST_COPIES = 1000, 200, 8
# What torch.compile, DataParallel, FSDP and activation checkpointing put into names.
_WRAPPER = re.compile(r"(?<![^.])(_orig_mod|module|_\w+_wrapped_module|_original_component)\.")
_SIDE_COPY = re.compile(
    r"(?<![a-z])(ema|swa|avg|average|shadow|best|init|start|first|teacher|target|prev|old)"
)
_NO_WEIGHT = re.compile(
    r"[^.]*(loss|acc|step|epoch|iter|indices|idx|rng|decay)[^.]*|.*\.IGNORE"
    r"|(criterion|loss|(train_|val_|test_)?(metric|acc))\w*\..*"
)
_MASK = re.compile(r"blocks\.[0-9]+\.attn\.mask")
_KINDS_OF_WEIGHT = {
    "normalised queries and keys": r"\.[qk]_norm",
    "a LayerNorm of another kind or place than those of TransformerLens": r"(^|\.)ln|norm",
    "another kind of positions": r"rotary|rope|alibi",
    "grouped-query attention": r"\._[Wb]_[KV]$",
    "a mixture of experts": r"\.experts\.",
    "a gated MLP": r"\.mlp\.\w*gate",
    "attention sinks": r"\.sinks$",
}


@dataclass(frozen=True, eq=False)
class StateDict:
    """One network in a file. Nothing is checked until `tensors` is called."""

    layout: str  # a key of `LAYOUT_KEYS`
    known: Mapping[str, Any]  # by the names of a `Transformer`
    others: Mapping[str, Any]  # by their keys, without the network's prefix
    note: str | None = None

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights by name. Refuse those that no `Transformer` has."""
        if not self.known:
            raise GrokError("it holds no network")
        for kind, pattern in _KINDS_OF_WEIGHT.items():
            for key in filter(re.compile(pattern).search, self.others):
                raise unsupported(f"it has {kind} ({key[:60]!r})")
        tensors = {name: _modest(name, value) for name, value in self.known.items()}
        for key, value in self.others.items():
            if not (_MASK.fullmatch(key) or any(_are_tied(value, w) for w in tensors.values())):
                raise unsupported(f"it has an unknown weight ({key[:60]!r})")
        for name, part in {"W_pos": "learned positions", "blocks.0.W_V": "attention"}.items():
            if name not in tensors:
                raise unsupported(f"it has no {part} (it lacks {name})")
        return tensors

    @property
    def layers(self) -> int:
        """How many blocks it has."""
        return block_count(self.known)

    @property
    def has_mlp(self) -> bool:
        """Whether any block has neurons."""
        return any(name.endswith(".W_in") for name in self.known)

    @property
    def has_norm_weights(self) -> bool:
        """Whether it holds the weights of a LayerNorm or an RMSNorm."""
        return any(name.endswith((".w", ".b")) for name in self.known)

    def require_usual_masks(self, architecture: Architecture) -> None:
        """Refuse an attention mask that differs from the architecture's where that matters."""
        length = len(architecture.prompt)
        for key in filter(_MASK.fullmatch, self.others):
            mask = tensor_of(self.others[key])
            side = 0 if mask is None else math.isqrt(mask.numel())
            if mask is None or not length <= side <= LARGEST_WIDTH or side**2 != mask.numel():
                continue
            values = mask.reshape(side, side)[:length, :length].double()
            seen = values == values[-1, 0]
            if not seen[-1].all():
                raise unsupported(f"its attention mask hides a token from the answer ({key!r})")
            # TransformerLens keeps a causal mask even where it does not use it.
            usual = seen.equal(seen.new_ones(length, length).tril())
            is_last = key.startswith(f"blocks.{self.layers - 1}.")
            if not (is_last or usual or (seen.all() and not architecture.causal)):
                raise GrokError(
                    f"its attention mask is not causal ({key!r}). If every token sees every "
                    'other, give the config attention_dir = "bidirectional"'
                )

    def size(self) -> int:
        """Count the values in its tensors."""
        values = (*self.known.values(), *self.others.values())
        return sum(value.numel() for value in values if isinstance(value, Tensor))

    def is_finite_and_like(self, sound: StateDict) -> bool:
        """Say quickly whether it differs from a state that opens only in finite values."""
        same_keys = self.known.keys() == sound.known.keys() and all(
            map(_MASK.fullmatch, self.others)
        )
        return same_keys and all(
            isinstance(w, Tensor)
            and isinstance(own := sound.known[name], Tensor)
            and (w.shape, w.dtype) == (own.shape, own.dtype)
            and math.isfinite(w.detach().float().sum())
            for name, w in self.known.items()
        )

    def equals(self, other: StateDict) -> bool:
        return self.known.keys() == other.known.keys() and all(
            _are_equal(value, other.known[name]) for name, value in self.known.items()
        )


def is_side_copy(name: str) -> bool:
    """Say whether a name is that of a moving average, a best state or the like."""
    return _SIDE_COPY.search(name.lower()) is not None


def state_dict_in(entries: Mapping[Any, Any]) -> StateDict | None:
    """Return the network that a dictionary holds under some common prefix, if it holds one."""
    if len(entries) > _MOST_KEYS:
        return None
    named = {_WRAPPER.sub("", key_text(key)[:_LONGEST_KEY]): v for key, v in entries.items()}
    starts = [
        (key.removesuffix(embedding), layout)
        for layout, (embedding, *_) in LAYOUT_KEYS.items()
        for key in named
        if key.endswith(embedding)
    ]
    counts = {
        (prefix, layout): sum(prefix + key in named for key in LAYOUT_KEYS[layout])
        for prefix, layout in starts[: 4 * _MOST_COPIES]
    }
    if (most := max(counts.values(), default=0)) < 3:
        return None
    copies = [start for start, count in counts.items() if count == most]
    (prefix, layout), *rest = sorted(copies, key=lambda start: is_side_copy(start[0]))

    def is_weight(key: str, value: object) -> bool:
        if not isinstance(value, Tensor | NumpyArray | DamagedTensor) or _NO_WEIGHT.fullmatch(key):
            return False
        if any(other and key.startswith(other) for other, _ in rest):
            return False
        # A wrapper's whole numbers are counters or data.
        countable = isinstance(value, Tensor) and not value.is_floating_point()
        return key.startswith(prefix) if countable and prefix else True

    inside = [key for key in named if key.startswith(prefix)]
    known = {n: named.pop(key) for key in inside if (n := weight_name(layout, key[len(prefix) :]))}
    others = {key.removeprefix(prefix): v for key, v in named.items() if is_weight(key, v)}
    note = f"It holds several networks. The one with the prefix {prefix!r} is opened."
    return StateDict(layout, known, others, note if rest else None)


def _modest(name: str, value: object) -> Tensor:
    """Check a weight before any copy: a tiny file can describe a huge tensor by repeating."""
    if isinstance(value, DamagedTensor):
        raise GrokError(f"it is damaged: {name} does not match its checksum")
    if (tensor := tensor_of(value)) is None:
        raise GrokError("some of its weights are not plain tensors")
    if tensor.ndim == 0 or tensor.numel() == 0:
        raise GrokError(f"{name} has the unusable shape {tuple(tensor.shape)}")
    if tensor.numel() > LARGEST_D_MLP * LARGEST_WIDTH:
        raise GrokError(f"{name} has the shape {tuple(tensor.shape)}, beyond the limits on size")
    return tensor


def _are_tied(value: object, own: Tensor) -> bool:
    """Say whether a value is one of the network's own tensors under a second name."""
    if (alias := tensor_of(value)) is None or alias.numel() != own.numel():
        return False
    if alias.ndim < 2:  # two biases can be equal by chance, as zeros are
        return alias.data_ptr() == own.data_ptr()
    return _are_equal(alias, own) or _are_equal(alias.mT, own)


def _are_equal(one: object, other: object) -> bool:
    a, b = tensor_of(one), tensor_of(other)
    if a is None or b is None or a.dtype != b.dtype or a.numel() >= 10**8:
        return False
    # torch cannot compare a float8 tensor with itself.
    return a.float().equal(b.float()) if a.itemsize == 1 else a.equal(b)
