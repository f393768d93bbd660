"""The `Architecture` that a config and the names of a state's weights describe.

The messages here complete "FILE cannot be opened: ...".
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from grok_core.errors import GrokError, NeedsArgument
from grok_core.models.architecture import Architecture, Token
from grok_core.storage.checkpoints.config import Config, Entry, disagreement
from grok_core.storage.checkpoints.layouts import unsupported
from grok_core.storage.checkpoints.state_dicts import StateDict

USUAL_PROMPT = ("a", "b", "=")
_PROMPT_WORD = re.compile("a|b|=|[0-9]{1,9}")
_ACTIVATIONS = frozendict(
    {name: name for name in ("gelu", "gelu_tanh", "silu", "tanh", "square")}
    | dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")
    | {"swish": "silu"}
)
# Each norm's kind, and whether it has weights.
_NORMS = frozendict(
    dict.fromkeys(["ln", "layer", "layernorm", "layer_norm", "true"], ("layer", True))
    | dict.fromkeys(["rms", "rmsnorm", "rms_norm"], ("rms", True))
    | {"lnpre": ("layer", False), "rmspre": ("rms", False)}
)


def architecture_of(
    state: StateDict, config: Config, p: int, prompt: tuple[Token, ...]
) -> Architecture:
    """Read the settings that change what this state computes. Refuse any that contradict it."""
    _require_same_parts(state, config)
    settings: dict[str, Any] = {"attention_divisor": config.attention_divisor(state.layout)}
    if state.has_mlp:
        settings["activation"] = _chosen(config, "act_fn", _activation) or "relu"
    if _chosen(config, "positional_embedding_type", _only("shortformer", "kind of positions")):
        settings["positions_in_stream"] = False
    if state.layers > 1:  # the last position sees every token either way
        config.require_usual(["scale_attn_by_inverse_layer_idx"])
        direction = _only("bidirectional", "attention direction", "false")
        settings["causal"] = not _chosen(config, "attention_dir", direction)
    if norm := _norm_of(state, config):
        config.require_usual(["norm_first", "final_rms"] if norm == "layer" else ["norm_first"])
        settings |= {"norm": norm, "norm_eps": _chosen(config, "eps", _epsilon) or 1e-5}
    return Architecture(p, prompt, **settings)


def hidden_settings(state: StateDict, config: Config) -> list[str]:
    """List the settings that matter to this state, and that neither it nor the config shows."""
    matters = {
        "activation": state.has_mlp,
        "norm": not state.has_norm_weights,
        "attention direction": state.layers > 1,
    }
    return [setting for setting in config.unnamed() if matters.get(setting, True)]


def guessed_settings(state: StateDict, config: Config) -> list[str]:
    """List the hidden settings, unless the config is the model's own and so implies them.

    The paper's code has no choice but the activation. TransformerLens must be told when there is
    no norm, so a config that is silent on that is only a script's options.
    """
    hidden = hidden_settings(state, config)
    # TransformerLens has the paper's names, but gives W_O an axis for the heads.
    W_O = state.known.get("blocks.0.W_O")
    papers_code = state.layout == "matrices" and getattr(W_O, "ndim", 0) == 2
    names_neurons = "activation" not in config.unnamed() or config.unusual(["attn_only"])
    return [] if names_neurons and (papers_code or "norm" not in hidden) else hidden


def prompt_words(config: Config, positions: int) -> tuple[str, ...]:
    """Return the prompt as the words a, b, = and numbers of tokens."""
    # A script may keep any text under this key, so only a caller's must be readable.
    for entry in (entry for entry in config.entries if entry.name == "prompt"):
        words = tuple(str(entry.value).split())
        if all(map(_PROMPT_WORD.fullmatch, words)) and words.count("a") == words.count("b") == 1:
            return words
        if entry in config.given and entry.value is not None:
            raise GrokError(
                f"the given config has {entry}. A prompt has a and b once each, and otherwise = "
                'or the numbers of tokens, as in "a 114 b 113"'
            )
    if positions in (2, 3):
        return USUAL_PROMPT[:positions]
    cause = (
        f"it has {positions} positions, so its prompt is unknown. Its config must give that, as "
        'in prompt = "a b =", or "a 114 b 113" with the numbers of other tokens'
    )
    raise NeedsArgument(cause, "config", "config.json")


def _chosen[T](config: Config, name: str, read: Callable[[Entry], T]) -> T | None:
    """Read a setting that is not the usual one. Refuse two entries that disagree on it."""
    unusual = config.unusual([name])
    named = [entry for entry in config.entries if entry.name == name]
    # None leaves any other setting open, but is TransformerLens's word for having no norm.
    entries = [e for e in named if e.value is not None or e.key == "normalization_type"]
    values = [read(entry) if entry in unusual else None for entry in entries]
    for entry, value in zip(entries, values, strict=True):
        if value != values[0]:
            raise disagreement(entries[0], entry)
    return values[0] if values else None


def _looked_up[T](entry: Entry, table: Mapping[str, T], what: str) -> T:
    if (word := str(entry.value).lower()) not in table:
        raise unsupported(f"it has another {what} ({entry})")
    return table[word]


def _only(word: str, what: str, *synonyms: str) -> Callable[[Entry], bool]:
    return lambda entry: _looked_up(entry, dict.fromkeys([word, *synonyms], True), what)


def _activation(entry: Entry) -> str:
    return _looked_up(entry, _ACTIVATIONS, "activation")


def _norm(entry: Entry) -> tuple[str, bool]:
    return _NORMS["rms"] if "rms" in entry.key else _looked_up(entry, _NORMS, "norm")


def _epsilon(entry: Entry) -> float:
    if isinstance(entry.value, bool | str | None) or not 0 < entry.value < 1:
        raise GrokError(f"its config has {entry}, which is no number between 0 and 1")
    return float(entry.value)


def _norm_of(state: StateDict, config: Config) -> Literal["layer", "rms"] | None:
    """Return the config's norm, or else the one of the weights: only LayerNorm has biases."""
    named = _chosen(config, "normalization_type", _norm)
    entries = [entry for entry in config.entries if entry.name == "normalization_type"]
    entry = next(iter([*config.unusual(["normalization_type"]), *entries]), None)
    has_biases = any(name.endswith(".b") for name in state.known)
    if not state.has_norm_weights:
        if named and named[1]:
            raise GrokError(
                f"its config has {entry}, but it holds no weights of a norm. LayerNorm and RMSNorm "
                'without weights are normalization_type = "LNPre" and "RMSPre"'
            )
    elif entry and (not named or not named[1] or (has_biases and named[0] == "rms")):
        kind = "LayerNorm" if has_biases else "RMSNorm"
        raise GrokError(f"its config has {entry}, but it holds the weights of {kind}")
    else:
        norms = ["ln_final", *(f"blocks.{n}.ln1" for n in range(state.layers))]
        norms += [name.replace("W_in", "ln2") for name in state.known if name.endswith(".W_in")]
        if lacking := [norm for norm in norms if f"{norm}.w" not in state.known]:
            raise unsupported(f"it has only some of the norms (it lacks {lacking[0]})")
        if not named and has_biases and "ln_final.b" not in state.known:
            raise unsupported("it has another norm at its end than in its layers")
        named = named or _NORMS["ln" if has_biases else "rms"]
    return None if named is None else "layer" if named[0] == "layer" else "rms"


def _require_same_parts(state: StateDict, config: Config) -> None:
    if config.count("n_layers") not in (None, state.layers):
        raise GrokError(
            f"its config has {config.entry('n_layers')}, but its weights fit {state.layers}"
        )
    if (entry := config.entry("attn_only")) and bool(entry.value) == state.has_mlp:
        raise GrokError(f"its config has {entry}, but it has {'an' if entry.value else 'no'} MLP")
    if "W_U" not in state.known and not config.unusual(["tie_word_embeddings"]):
        raise GrokError(
            "it lacks W_U. If that is its embedding, give the config tie_word_embeddings = true"
        )
