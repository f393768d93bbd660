"""Checkpoint files that several tests write and open."""

from dataclasses import replace

import torch
from examples import random_network

from grok_core import Network, Task, open_run
from grok_core.storage.checkpoints.layouts import KEYS, state_dict_of

# What builds `biased()` in TransformerLens.
TL_CONFIG = {
    **{"n_layers": 1, "n_ctx": 3, "d_model": 16, "d_head": 8, "n_heads": 2},
    **{"act_fn": "relu", "normalization_type": None},
}


def state_dict(network):
    """In the paper's layout."""
    return {key: getattr(network.weights, name) for key, name in KEYS.items()}


def lens_state(network):
    return state_dict_of(network.weights, "transformer-lens")


def saved(tmp_path, content, **options):
    torch.save(content, tmp_path / "file.pth", **options)
    return tmp_path / "file.pth"


def open_usual(source, operation=None, heads=None):
    return open_run(source, operation, heads, config="usual")


def biased(p=11, **sizes):
    """Like a TransformerLens network: every bias, and no logit for `=`."""
    w, generator = random_network(Task(p), **sizes).weights, torch.Generator().manual_seed(1)
    shapes = {f"b_{part}": w.W_Q.shape[:2] for part in "KQV"} | {"b_O": len(w.W_E), "b_U": p}
    biases = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    return Network(replace(w, W_U=w.W_U[:, :p], **biases), Task(p))


def with_second_layer_and_norms(state):
    """A TransformerLens state with a faint copy of its block, and LayerNorms that change little."""
    second = {
        key.replace("blocks.0", "blocks.1"): 1e-3 * w if key.endswith(("_O", "_out")) else w.clone()
        for key, w in state.items()
        if key.startswith("blocks.0")
    }
    ones = torch.ones(state["embed.W_E"].shape[1])
    norms = ["ln_final", *(f"blocks.{n}.ln{place}" for n in (0, 1) for place in (1, 2))]
    scales = {f"{norm}.w": ones * (1 if norm == "ln_final" else 0.3) for norm in norms}
    return state | second | scales | {f"{norm}.b": 0 * ones for norm in norms}
