"""The sizes of any model, which limits are checked against."""

from typing import NamedTuple

from grok_core.errors import if_available
from grok_core.models.model import Model
from grok_core.models.transformer import Transformer
from grok_core.models.weighted import Weighted


class Sizes(NamedTuple):
    """Each is that of the largest layer, and 0 where the model does not show it."""

    p: int
    layers: int
    d_model: int
    heads: int
    heads_width: int  # of all heads together
    d_mlp: int
    prompt: int  # its tokens
    nbytes: int


def sizes_of(model: Model) -> Sizes:
    """Measure a model without running it."""
    embeddings = if_available(model.embeddings)
    tensors = model.tensors() if isinstance(model, Weighted) else {}
    widths = [w.shape[:2].numel() for name, w in tensors.items() if name.endswith("W_Q")]
    return Sizes(
        model.p,
        len(model.layers),
        0 if embeddings is None else embeddings.shape[1],
        max((layer.heads for layer in model.layers), default=0),
        max(widths, default=0),
        max((layer.neurons for layer in model.layers), default=0),
        len(model.architecture.prompt) if isinstance(model, Transformer) else 0,
        model.nbytes,
    )
