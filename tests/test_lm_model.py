"""Opening language models, and reading them through shared prompts."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_models
import torch
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from tiny_models import own_logits, save_model

from grok_core import GrokError, lm
from grok_core.lm.hub import DownloadError
from grok_core.lm.problems import pairs_in
from grok_core.lm.tree import trees

FAMILIES = ["gpt2", "gpt_neox", "gpt_neo", "gptj", "opt", "phi", "llama", "qwen2", "gemma", "olmo2"]


@pytest.fixture(scope="module", params=FAMILIES)
def model(request):
    return lm.LanguageModel("tiny", tiny_models.network(request.param), tiny_models.tokenizer())


def test_the_last_layers_lens_equals_the_models_own_logits(model):
    for phrasing in range(6):
        seen = lm.look_inside(model, 17, 35, phrasing)
        own = own_logits(model, model.tokenizer.encode(seen.prompt))
        torch.testing.assert_close(seen.lens[-1], own, atol=1e-4, rtol=1e-4)


def test_earlier_layers_of_the_lens_read_the_networks_hidden_states(model):
    seen, network = lm.look_inside(model, 17, 35), model.anatomy.network
    prompt = torch.tensor([model.tokenizer.encode(seen.prompt)])
    for layer, state in enumerate(network(prompt, output_hidden_states=True).hidden_states[:-1]):
        logits = network.get_output_embeddings()(model.anatomy.final_norm(state[0, -1]))
        expected = logits[list(model.tokens.bare)]
        torch.testing.assert_close(seen.lens[layer], expected, atol=1e-4, rtol=1e-4)


def test_prompts_that_share_a_tree_get_the_logits_that_they_get_alone(model):
    prompts = model.encode(model.problems("test", 150))
    for tree in model.trees(prompts, copies=2):
        logits = model.answers.logits(model.anatomy.forward(tree).normed)
        for row in (0, -1):
            expected = own_logits(model, prompts[tree.prompts[row]]).expand(2, -1)
            torch.testing.assert_close(logits[row], expected, atol=1e-4, rtol=1e-4)


def test_the_read_out_is_the_final_norm_and_the_unembedding_up_to_scale(model):
    stream = torch.randn(128, generator=torch.Generator().manual_seed(0)) + 2
    read = [model.answers.logits(model.anatomy.final_norm(x)) for x in (stream, 0 * stream)]
    assert torch.cosine_similarity(model.W_U @ stream, read[0] - read[1], dim=0) > 0.99999


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), max_size=20),
    st.integers(1, 3),
    st.integers(8, 30),
)
def test_trees_hold_every_prompt_once_and_share_no_last_token(prompts, copies, most):
    held = []
    for tree in trees(prompts, most, copies):
        assert len(tree.tokens) <= most
        inner = {*path[:-1] for path in tree.paths}
        for index, ends in zip(tree.prompts, tree.ends, strict=True):
            held.append(index)
            assert len(set(ends) - inner) == copies
            assert all([tree.tokens[n] for n in tree.paths[end]] == prompts[index] for end in ends)
    assert sorted(held) == list(range(len(prompts)))


@pytest.mark.parametrize("operation", ["add", "mul"])
def test_the_split_is_by_unordered_pair(operation):
    parts = torch.stack([pairs_in(operation, part) for part in ("train", "validation", "test")])
    assert (parts.sum(0) == 1).all()
    assert (parts == parts.mT).all()
    unordered = parts.triu().sum((1, 2))
    assert (unordered / unordered.sum()).tolist() == pytest.approx([0.8, 0.1, 0.1], abs=1e-3)


def test_the_split_never_changes_since_stored_adapters_rely_on_it():
    a, b = pairs_in("add", "test").nonzero().T
    assert (len(a), int((a * b).sum())) == (6816, 112193449)


def test_the_range_is_found_from_the_tokenizer(tiny):
    assert (tiny.largest_number, tiny.largest_operand, tiny.periods.length) == (104, 52, 100)
    narrow = lm.LanguageModel("x", tiny_models.network(), tiny_models.tokenizer(104, 30))
    assert narrow.largest_operand == narrow.problems().a.max() == 30
    for operands in [(53, 1), (1, -1), (1.5, 1)]:
        with pytest.raises(GrokError, match="from 0 to 52"):
            lm.look_inside(tiny, *operands)


def test_threads_share_a_model_without_seeing_each_others_filters(tiny):
    def work(index):
        return lm.filter_sum(tiny, 3, 4, ("low", "digits")[index % 2]).after

    with ThreadPoolExecutor(4) as pool:
        for index, result in enumerate(list(pool.map(work, range(12)))):
            torch.testing.assert_close(result, work(index))


def test_analyses_leave_the_global_generator_alone(tiny_folder):
    before = torch.get_rng_state()
    model = lm.load_model(tiny_folder)
    lm.filter_table(model, model.problems("test", 3))
    lm.digit_patching(model, model.problems("test", 9))
    lm.compare_starts(lm.number_embeddings(tiny_folder), seeds=1, epochs=1)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"largest": 9}, "splits numbers: only 0 to 9 are single tokens"),
        ({"family": "bert"}, "no causal language model"),
        ({"family": "bloom"}, "is not supported"),
        ({"family": "mamba"}, "is not supported"),
        ({"family": "cohere"}, "its logits are not the sum"),
    ],
)
def test_an_unsuitable_model_is_refused_with_the_cause(tmp_path, options, cause):
    with pytest.raises(GrokError, match=cause):
        lm.load_model(save_model(tmp_path, **options))


def _change_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    change(weights)
    save_file(weights, folder / "changed")
    (folder / "changed").replace(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "config.json").write_text("{"), "cannot be loaded"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "Only safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"version https"), "cannot be loaded"),
        (lambda f: [path.unlink() for path in f.glob("tokenizer*")], "no tokenizer files"),
        (lambda f: _change_weights(f, lambda w: w.pop("transformer.wte.weight")), "wte|lm_head"),
        (
            lambda f: _change_weights(f, lambda w: w["transformer.wte.weight"].fill_(torch.nan)),
            "not finite",
        ),
    ],
)
@pytest.mark.parametrize("opening", [lm.load_model, lm.number_embeddings])
def test_a_damaged_model_is_named(tiny_folder, tmp_path, damage, cause, opening):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    damage(folder)
    with pytest.raises(GrokError, match=cause):
        opening(folder)


@pytest.mark.parametrize("opening", [lm.load_model, lm.number_embeddings, lm.prompted_errors])
def test_a_models_own_code_is_never_run(tiny_folder, tmp_path, opening):
    folder, mark = shutil.copytree(tiny_folder, tmp_path / "model"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    own = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForCausalLM"), "own.Own")
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": own}))
    with pytest.raises(GrokError, match="own code is never run"):
        opening(folder)
    assert not mark.exists()


def test_an_unknown_name_and_a_missing_connection_are_told_apart(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(GrokError, match="no folder and no public model"):
        lm.load_model("../no/such/folder")
    with pytest.raises(DownloadError, match="cannot be downloaded"):
        lm.load_model("nobody/nothing")
