"""The config keys that are read: those of TransformerLens 2 to 4 and the paper, and common others.

TransformerLens's remaining keys do not change what a network answers at its last position. They are
about hooks, devices, tokenizers and first weights, or apply only beside a key or a weight that is
refused.
"""

from typing import NamedTuple


class Setting(NamedTuple):
    """A key whose other values make the same weights compute something else."""

    meaning: str
    usual: tuple[object, ...] = (False,)  # in lower case; None is always usual


# The paper's architecture has the usual value of each. `architecture_keys.py` reads the others.
SUPPORTED = frozendict(
    n_layers=Setting("more than one layer", (1,)),
    act_fn=Setting("another activation", ("relu",)),
    normalization_type=Setting("LayerNorm or RMSNorm", (False, "", "identity")),
    positional_embedding_type=Setting(
        "another kind of positions", ("standard", "learned", "learnable", "absolute", True)
    ),
    attn_only=Setting("no MLP"),
)
# These are read only for a network that they can change, such as one with a norm.
CONDITIONAL = frozendict(
    attention_dir=Setting("bidirectional attention", ("causal", True)),
    scale_attn_by_inverse_layer_idx=Setting("attention that is scaled by layer"),
    final_rms=Setting("another norm at its end than in its layers"),
    norm_first=Setting("norms after its attention and MLP", (True,)),
    eps=Setting("another epsilon in its norms", (1e-5,)),
    tie_word_embeddings=Setting("tied embeddings"),
    prompt=Setting("another prompt", ("a b =",)),
)
UNSUPPORTED = frozendict(
    post_embedding_ln=Setting("LayerNorm after its embedding"),
    use_qk_norm=Setting("normalised queries and keys"),
    clip_qkv=Setting("clipped queries, keys and values", ()),
    use_logn_attn=Setting("attention that is scaled by position"),
    use_attention_sinks=Setting("attention sinks"),
    use_local_attn=Setting("local attention"),
    attn_scores_soft_cap=Setting("capped scores", (-1, 0)),
    output_logits_soft_cap=Setting("capped logits", (-1, 0)),
    gated_mlp=Setting("a gated MLP"),
    num_experts=Setting("a mixture of experts"),
    parallel_attn_mlp=Setting("attention beside the MLP"),
    scale_embedding=Setting("scaled embeddings", (False,)),
    load_in_4bit=Setting("quantised weights"),
    # Not of TransformerLens.
    use_rope=Setting("another kind of positions"),
    attn_coeff=Setting("attention that is mixed with a constant", (1,)),
    attention_scale=Setting("an attention scale that may multiply or divide", ()),
    logit_scale=Setting("scaled logits", (1,)),
    use_residual=Setting("no residual stream", (True,)),
)
SETTINGS = SUPPORTED | CONDITIONAL | UNSUPPORTED
SCALE = ("use_attn_scale", "attn_scale")
SIZES = ("p", "equals_token", "n_heads", "n_key_value_heads", "d_model", "d_head", "d_mlp", "n_ctx")
OPERATION_KEY = "grokking_lab_operation"  # in our own exports
TRAINING = ("seed", "frac_train", "num_epochs", "log_every", "eval_every", OPERATION_KEY)

_SYNONYMS = frozendict(
    n_layers="num_layers n_layer num_hidden_layers",
    act_fn="act_type act activation activation_fn activation_function hidden_act nonlinearity",
    normalization_type="use_ln ln layer_norm layernorm use_layer_norm use_layernorm norm norm_type "
    "normalization use_norm use_rms_norm",
    positional_embedding_type="position_embedding_type pos_embed_type pos_emb_type pos_encoding "
    "positional_encoding",
    attention_dir="causal is_causal",
    norm_first="pre_norm pre_ln",
    eps="layer_norm_eps layer_norm_epsilon rms_norm_eps norm_eps",
    tie_word_embeddings="tie_embeddings tied_embeddings tie_weights",
    use_rope="rope rotary use_rotary alibi use_alibi",
    use_qk_norm="qk_norm",
    parallel_attn_mlp="parallel_residual use_parallel_residual",
    attn_scores_soft_cap="attn_logit_softcapping",
    output_logits_soft_cap="final_logit_softcapping",
    attention_scale="attention_multiplier softmax_scale attn_temperature",
    use_attn_scale="scale_attn scale_attention scale_attn_weights",
    n_heads="num_heads n_head num_attention_heads",
    p="modulus",
    num_epochs="epochs steps total_steps max_epochs n_epochs num_steps n_steps max_steps max_iters",
    log_every="log_interval log_freq logging_steps",
    eval_every="eval_interval eval_freq eval_steps test_every val_every",
)
# Every key that is read, with the name of its setting.
NAMES = frozendict(
    {name: name for name in (*SETTINGS, *SCALE, *SIZES, *TRAINING)}
    | {key: name for name, keys in _SYNONYMS.items() for key in keys.split()}
)
