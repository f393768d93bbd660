"""Files of other architectures than the paper's, against TransformerLens's equations."""

import pytest
import torch
import torch.nn.functional as F
from example_files import TL_CONFIG, biased, lens_state, saved

import grok_core as grok
from grok_app.server import run_store
from grok_core import GrokError, Weights, open_run
from grok_core.errors import NeedsArgument, NotAvailable
from grok_core.models.transformer import Transformer
from grok_core.storage.checkpoints.reading import Origin

P, D_MODEL, HEADS, D_HEAD, D_MLP = 7, 16, 2, 8, 12
ACTIVATIONS = {
    **{"relu": F.relu, "gelu": F.gelu, "silu": F.silu},
    "gelu_new": lambda x: F.gelu(x, approximate="tanh"),
}


def random_state(config, tokens=P + 1):
    """What `HookedTransformer(config).state_dict()` holds, with random values."""
    shapes = {"embed.W_E": (tokens, D_MODEL), "pos_embed.W_pos": (config["n_ctx"], D_MODEL)}
    if not config.get("tie_word_embeddings"):
        shapes |= {"unembed.W_U": (D_MODEL, tokens), "unembed.b_U": (tokens,)}
    block = {f"attn.W_{part}": (HEADS, D_MODEL, D_HEAD) for part in "QKV"}
    block |= {f"attn.b_{part}": (HEADS, D_HEAD) for part in "QKV"}
    block |= {"attn.W_O": (HEADS, D_HEAD, D_MODEL), "attn.b_O": (D_MODEL,)}
    parts = {"LN": "wb", "RMS": "w"}.get(config["normalization_type"], "")
    block |= {f"ln1.{part}": (D_MODEL,) for part in parts}
    if not config.get("attn_only"):
        block |= {"mlp.W_in": (D_MODEL, D_MLP), "mlp.b_in": (D_MLP,)}
        block |= {"mlp.W_out": (D_MLP, D_MODEL), "mlp.b_out": (D_MODEL,)}
        block |= {f"ln2.{part}": (D_MODEL,) for part in parts}
    shapes |= {f"ln_final.{part}": (D_MODEL,) for part in parts}
    layers, generator = range(config["n_layers"]), torch.Generator().manual_seed(0)
    shapes |= {f"blocks.{n}.{key}": shape for n in layers for key, shape in block.items()}
    mask = torch.ones(config["n_ctx"], config["n_ctx"]).tril().bool()
    state = {key: 0.3 * torch.randn(shape, generator=generator) for key, shape in shapes.items()}
    return state | {f"blocks.{n}.attn.mask": mask for n in layers}


def lens_logits(state, config, prompt):
    """Run every input at every position, in float64 and in TransformerLens's shapes."""
    w, kind = {key: value.double() for key, value in state.items()}, config["normalization_type"]

    def norm(name, x):
        if kind is None:
            return x
        x = x - x.mean(-1, keepdim=True) if kind.startswith("LN") else x
        x = x / (x.square().mean(-1, keepdim=True) + config.get("eps", 1e-5)).sqrt()
        return x * w.get(f"{name}.w", 1) + w.get(f"{name}.b", 0)

    rows = [[{"a": a, "b": b}.get(t, t) for t in prompt] for a in range(P) for b in range(P)]
    positions = w["pos_embed.W_pos"][: len(prompt)]
    short = config.get("positional_embedding_type") == "shortformer"
    resid = w["embed.W_E"][torch.tensor(rows)] + positions * (not short)
    for block in (f"blocks.{n}." for n in range(config["n_layers"])):
        x = norm(f"{block}ln1", resid)
        q, k, v = (
            torch.einsum("ipd,hde->iphe", x + positions * placed, w[f"{block}attn.W_{part}"])
            + w[f"{block}attn.b_{part}"]
            for part, placed in {"Q": short, "K": short, "V": False}.items()
        )
        scores = torch.einsum("iqhe,ikhe->ihqk", q, k)
        scores = scores / D_HEAD**0.5 if config.get("use_attn_scale", True) else scores
        if config.get("attention_dir") != "bidirectional":
            scores = scores + torch.full_like(scores, -torch.inf).triu(1)
        out = torch.einsum("ihqk,ikhe,hed->iqd", scores.softmax(-1), v, w[f"{block}attn.W_O"])
        resid = resid + out + w[f"{block}attn.b_O"]
        if not config.get("attn_only"):
            inputs = norm(f"{block}ln2", resid) @ w[f"{block}mlp.W_in"] + w[f"{block}mlp.b_in"]
            neurons = ACTIVATIONS[config["act_fn"]](inputs)
            resid = resid + neurons @ w[f"{block}mlp.W_out"] + w[f"{block}mlp.b_out"]
    logits = norm("ln_final", resid) @ w.get("unembed.W_U", w["embed.W_E"].T)
    return (logits + w.get("unembed.b_U", 0))[:, -1, :P].view(P, P, P).float()


def in_layout(state, layout):
    """The same network as TransformerLens 4 or the paper's code would save it."""
    converted = {}
    for key, w in state.items():
        module, _, name = key.rpartition(".")
        if name == "W_O":
            w = w.flatten(0, 1)
        if layout == "paper":
            converted[key] = w.mT if name[0] == "W" and name not in ("W_pos", "W_U") else w
        elif name != "mask":
            w = w.mT if name[0] == "W" and name not in ("W_E", "W_pos") else w
            w = w.flatten(0, 1) if name[2:] in ("Q", "K", "V") else w
            part = f".{name[2:].lower()}" if module.endswith(("attn", "mlp")) else ""
            converted[f"{module}{part}.{'bias' if name[0] == 'b' else 'weight'}"] = w
    return converted


TWO = {"n_layers": 2}
CASES = [
    *(({"act_fn": name}, None) for name in ("gelu", "gelu_new", "silu")),
    *((TWO | {"normalization_type": kind}, None) for kind in ("LN", "LNPre", "RMS", "RMSPre")),
    ({"normalization_type": "LN", "eps": 0.1}, None),
    ({"n_layers": 3, "attention_dir": "bidirectional"}, None),
    (TWO | {"positional_embedding_type": "shortformer", "normalization_type": "LN"}, None),
    (TWO | {"attn_only": True, "act_fn": None, "normalization_type": "LN"}, None),
    ({"tie_word_embeddings": True}, None),
    ({"n_ctx": 2}, ("a", "b")),
    ({"n_ctx": 5, "prompt": "a 8 b 7"}, ("a", 8, "b", 7)),
    ({"n_ctx": 4, "prompt": [7, "b", "a"]}, (7, "b", "a")),
    ({"prompt": "b a ="}, ("b", "a", 7)),
]


@pytest.mark.parametrize(("settings", "prompt"), CASES, ids=str)
def test_a_file_gives_the_logits_of_its_config_in_every_layout(tmp_path, settings, prompt):
    config, prompt = TL_CONFIG | settings, prompt or ("a", "b", P)
    state = random_state(config, 1 + max(t for t in (P - 1, *prompt) if isinstance(t, int)))
    for content in (state, in_layout(state, "paper"), in_layout(state, "version 4")):
        network = open_run(saved(tmp_path, {"model": content, "cfg": config}), "add").at()
        assert isinstance(network.model, Transformer)
        torch.testing.assert_close(network.logits, lens_logits(state, config, prompt))


def test_unscaled_attention_reaches_every_layer(tmp_path):
    state = random_state(config := TL_CONFIG | TWO | {"use_attn_scale": False})
    logits = open_run(saved(tmp_path, state), "add", config=config).at().logits
    torch.testing.assert_close(logits, lens_logits(state, config, ("a", "b", P)))


@pytest.mark.parametrize(
    "settings", [{"attention_dir": "bidirectional"}, {"n_ctx": 8, "prompt": "a b ="}, {"eps": 0.1}]
)
def test_what_equals_the_papers_architecture_keeps_the_fast_path(tmp_path, settings):
    state = random_state(config := TL_CONFIG | settings)
    run = open_run(saved(tmp_path, state), "add", config=config)
    assert isinstance(run.load_model(0), Weights)
    torch.testing.assert_close(run.at().logits, lens_logits(state, config, ("a", "b", P)))


def test_weights_show_a_norm_but_not_the_other_settings(tmp_path):
    state = random_state(config := TL_CONFIG | TWO | {"normalization_type": "LN"})
    path = saved(tmp_path, {"model": state, "args": {"eps": 0.1, "prompt": "Once upon a time"}})
    with pytest.raises(NeedsArgument, match="scale, kind of positions or attention direction"):
        open_run(path, "add")
    run = open_run(path, "add", config="usual")
    assert "Its weights show LayerNorm" in " ".join(run.notes)
    torch.testing.assert_close(run.at().logits, lens_logits(state, config, ("a", "b", P)))


@pytest.mark.parametrize(
    ("settings", "changes", "cause"),
    [
        ({"normalization_type": None}, {}, "None, but it holds the weights of LayerNorm"),
        ({"normalization_type": "LNPre"}, {}, "LNPre, but it holds the weights of LayerNorm"),
        ({"normalization_type": "RMS"}, {}, "RMS, but it holds the weights of LayerNorm"),
        ({"final_rms": True}, {}, "another norm at its end"),
        ({"norm_first": False}, {}, "norms after its attention"),
        ({"scale_attn_by_inverse_layer_idx": True}, {}, "scaled by layer"),
        ({"attention_dir": "sideways"}, {}, "another attention direction"),
        ({"eps": "small"}, {}, "no number between 0 and 1"),
        ({"prompt": "a + b"}, {}, "A prompt has a and b once each"),
        ({"prompt": "a 7 b ="}, {}, "write its number there too"),
        ({"prompt": "a 7 b 7"}, {}, "3 positions are too few"),
        ({"prompt": "a b 99"}, {}, "too few for its prompt"),
        ({}, {"ln_final.w": None}, "only some of the norms"),
        ({}, {"unembed.W_U": None}, "give the config tie_word_embeddings"),
        ({}, {"blocks.1.mlp.W_out": None}, "lacks blocks.1.W_out"),
        ({}, {"blocks.0.attn.mask": torch.ones(3, 3)}, "mask is not causal"),
        ({}, {"blocks.1.mlp.b_in": torch.full([D_MLP], torch.nan)}, "blocks.1.b_in holds NaN"),
        ({}, {"blocks.1.mlp.b_in": torch.ones(D_MLP).long()}, "not floating-point"),
    ],
)
def test_what_cannot_be_run_as_it_was_trained_is_refused(tmp_path, settings, changes, cause):
    state = random_state(config := TL_CONFIG | TWO | {"normalization_type": "LN"}) | changes
    path = saved(tmp_path, {key: w for key, w in state.items() if w is not None})
    with pytest.raises(GrokError, match=cause):
        open_run(path, "add", config=config | settings)


def test_a_logged_loss_tells_bidirectional_attention_from_causal(tmp_path):
    state = random_state(config := TL_CONFIG | TWO | {"attention_dir": "bidirectional"})
    state["unembed.W_U"] *= 30
    loss = open_run(saved(tmp_path, state), "add", config=config).at().scores.loss
    with pytest.raises(NeedsArgument, match="logged loss fits bidirectional attention"):
        open_run(saved(tmp_path, {"model": state, "loss": loss, "cfg": TL_CONFIG | TWO}), "add")


def test_only_the_papers_architecture_is_exported(tmp_path):
    run = open_run(saved(tmp_path, lens_state(biased())), "add", config={"act_fn": "gelu"})
    with pytest.raises(NotAvailable, match="Only the paper's architecture can be exported"):
        grok.export(run.at(), "transformer-lens", tmp_path / "out.pth")
    assert not (tmp_path / "out.pth").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_layers": 5}, "limits layers to 4"),
        ({"n_ctx": 6, "prompt": "a 7 7 7 b 7"}, "limits a prompt's tokens to 5"),
        ({"n_layers": 33}, "number of layers is 33, and the limit is 32"),
    ],
)
def test_an_untrusted_upload_is_limited_in_depth(tmp_path, public_folder, settings, cause):
    config = TL_CONFIG | settings
    path = saved(tmp_path, {"model": random_state(config), "cfg": config})
    with pytest.raises(GrokError, match=cause):
        run_store.store_upload(lambda: path.open("rb"), Origin("deep.pth", "add"), "owner")
    assert not list(public_folder.iterdir())


def test_a_small_file_of_huge_layers_is_refused_before_it_is_copied(tmp_path, public_folder):
    state = random_state(TL_CONFIG | {"n_layers": 4})
    state |= {key: torch.ones(1).expand(2048, 8192) for key in state if key.endswith("W_in")}
    path = saved(tmp_path, state)
    with pytest.raises(GrokError, match="weights that take more than the limit of 100 MB"):
        run_store.store_upload(lambda: path.open("rb"), Origin("wide.pth", "add"), "owner")
