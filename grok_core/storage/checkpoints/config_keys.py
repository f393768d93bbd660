"""The config keys that are read: those of TransformerLens 2 to 4 and the paper, and common others.

TransformerLens's remaining keys do not change what one layer answers at its last position. They are
about hooks, devices, tokenizers and first weights, or apply only beside a key or a weight that is
refused. `attention_dir` is among them, since the last position sees every token either way, and so
is `scale_attn_by_inverse_layer_idx`, which divides the first layer's scores by 1.
"""

from typing import NamedTuple


class Unsupported(NamedTuple):
    """A key whose other values make the same weights compute something else."""

    meaning: str
    usual: tuple[object, ...] = (False,)  # in lower case; None is always usual


UNSUPPORTED = frozendict(
    n_layers=Unsupported("more than one layer", (1,)),
    act_fn=Unsupported("another activation", ("relu",)),
    normalization_type=Unsupported("LayerNorm", (False, "", "identity")),
    positional_embedding_type=Unsupported(
        "another kind of positions", ("standard", "learned", "learnable", "absolute", True)
    ),
    post_embedding_ln=Unsupported("LayerNorm"),
    use_qk_norm=Unsupported("normalised queries and keys"),
    clip_qkv=Unsupported("clipped queries, keys and values", ()),
    use_logn_attn=Unsupported("attention that is scaled by position"),
    use_attention_sinks=Unsupported("attention sinks"),
    use_local_attn=Unsupported("local attention"),
    attn_scores_soft_cap=Unsupported("capped scores", (-1, 0)),
    output_logits_soft_cap=Unsupported("capped logits", (-1, 0)),
    attn_only=Unsupported("no MLP"),
    gated_mlp=Unsupported("a gated MLP"),
    num_experts=Unsupported("a mixture of experts"),
    parallel_attn_mlp=Unsupported("attention beside the MLP"),
    scale_embedding=Unsupported("scaled embeddings", (False,)),
    load_in_4bit=Unsupported("quantised weights"),
    # Not of TransformerLens.
    use_rope=Unsupported("another kind of positions"),
    attn_coeff=Unsupported("attention that is mixed with a constant", (1,)),
    attention_scale=Unsupported("an attention scale that may multiply or divide", ()),
    logit_scale=Unsupported("scaled logits", (1,)),
    use_residual=Unsupported("no residual stream", (True,)),
)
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
    {name: name for name in (*UNSUPPORTED, *SCALE, *SIZES, *TRAINING)}
    | {key: name for name, keys in _SYNONYMS.items() for key in keys.split()}
)
