"""Plain PyTorch modules, as researchers write them, and a loop that trains one."""

import torch
import torch.nn.functional as F
from torch import nn

import grok_core as grok


class StockTransformer(nn.Module):
    def __init__(self, p, width=32, layers=1, batch_first=True, **options):
        super().__init__()
        self.embed, self.batch_first = nn.Embedding(p + 1, width), batch_first
        self.positions = nn.Parameter(0.1 * torch.randn(3, width))
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=batch_first, **options)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, p)

    def forward(self, pairs):
        x = self.embed(F.pad(pairs, (0, 1), value=self.head.out_features)) + self.positions
        return self.head(self.encoder(x if self.batch_first else x.transpose(0, 1)))


class OneHotMlp(nn.Module):
    """Its neurons are squares, as in Gromov 2023."""

    def __init__(self, p, neurons=192):
        super().__init__()
        self.hidden, self.out = nn.Linear(2 * p, neurons, False), nn.Linear(neurons, p, False)

    def forward(self, pairs):
        return self.out(
            self.hidden(F.one_hot(pairs, self.out.out_features).flatten(1).float()) ** 2
        )


class PaperStyle(nn.Module):
    """A transformer in the paper's names and shapes. `rate` mixes attention with a constant."""

    def __init__(self, state, rate=1.0, equals=None):
        super().__init__()
        weights = {name.replace(".", "_"): w for name, w in state.items() if "mask" not in name}
        self.w, self.rate, self.equals = nn.ParameterDict(weights), rate, equals

    def forward(self, tokens):
        w = self.w
        tokens = tokens if self.equals is None else F.pad(tokens, (0, 1), value=self.equals)
        x = torch.einsum("dbp->bpd", w["embed_W_E"][:, tokens]) + w["pos_embed_W_pos"]
        for block in (f"blocks_{n}_" for n in range(9) if f"blocks_{n}_attn_W_Q" in w):
            k, q, v = (torch.einsum("ihd,bpd->biph", w[f"{block}attn_W_{n}"], x) for n in "KQV")
            pattern = (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) * self.rate + (1 - self.rate)
            x = x + (pattern @ v).transpose(1, 2).flatten(2) @ w[f"{block}attn_W_O"].T
            neurons = F.relu(x @ w[f"{block}mlp_W_in"].T + w[f"{block}mlp_b_in"])
            x = x + neurons @ w[f"{block}mlp_W_out"].T + w[f"{block}mlp_b_out"]
        return x @ w["unembed_W_U"]


class SummingMlp(nn.Module):
    def __init__(self, p, width):
        super().__init__()
        self.embed, self.unembed = nn.Embedding(p, width), nn.Embedding(p, width)
        self.l1, self.l2, self.act = nn.Linear(width, width), nn.Linear(width, width), nn.ReLU()

    def forward(self, pairs):
        x = self.embed(pairs[:, 0]) + self.embed(pairs[:, 1])
        return self.act(self.l2(self.act(self.l1(x)))) @ self.unembed.weight.T


def built(kind, *args, **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind(*args, **options)


def record_training(module, task, folder, steps, fraction=0.7, lr=1e-2, decay=1.0):
    """Train with AdamW up to the last of `steps`, and return the measures of each."""
    pairs = task.training_pairs(fraction, 0).nonzero()
    recorder, rows = grok.Recorder(folder, task, pairs), []
    optimizer = torch.optim.AdamW(module.parameters(), lr, (0.9, 0.98), weight_decay=decay)
    for step in range(steps[-1] + 1):
        if step in steps:
            rows.append(recorder.record(step, module))
        logits = module(pairs)
        logits = logits[:, -1] if logits.ndim == 3 else logits
        optimizer.zero_grad()
        F.cross_entropy(logits, task.answers[tuple(pairs.T)]).backward()
        optimizer.step()
    return rows
