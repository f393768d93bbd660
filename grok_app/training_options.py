"""The options of training, for `train`, `sweep` and the Train now page.

Each is a field of `Settings`, which checks it. Nothing here imports torch, so --help is instant.
"""

from collections.abc import Mapping
from dataclasses import dataclass

_FROM_RECIPE = "the recipe's"


@dataclass(frozen=True)
class TrainingOption:
    """One setting, as the command line and the page's form present it."""

    name: str
    kind: type[str | int | float]
    label: str
    help: str
    default: str  # in words
    choices: Mapping[str, str] = frozendict()  # of a text: each value's label in the form
    step: float = 1  # of a number: what the form's + and − add
    follows_others: bool = False  # whether its default depends on the options before it
    in_form: bool = True


TRAINING_OPTIONS = (
    TrainingOption(
        "recipe",
        str,
        "Recipe",
        "It gives the other options their defaults.",
        "quick",
        {"quick": "Quick: seconds", "paper": "Paper: minutes"},
    ),
    TrainingOption(
        "operation",
        str,
        "Operation",
        "What the network has to learn.",
        "add",
        {"add": "a + b", "sub": "a − b", "mul": "a × b", "random": "Random labels"},
    ),
    TrainingOption("p", int, "Modulus", "From 5 to 509. Multiplication needs a prime.", "113"),
    TrainingOption(
        "train_fraction",
        float,
        "Training fraction",
        "The share of all pairs to train on.",
        "0.3, more for a small modulus",
        step=0.05,
        follows_others=True,
    ),
    TrainingOption("seed", int, "Seed", "Chooses the training pairs and the first weights.", "0"),
    TrainingOption(
        "weight_decay",
        float,
        "Weight decay",
        "AdamW's pull towards small weights. Try 0.",
        _FROM_RECIPE,
        step=0.5,
        follows_others=True,
    ),
    TrainingOption(
        "lr",
        float,
        "Learning rate",
        "The size of AdamW's steps.",
        _FROM_RECIPE,
        step=0.001,
        follows_others=True,
    ),
    TrainingOption(
        "steps",
        int,
        "Step limit",
        "The quick recipe stops earlier once it has settled.",
        _FROM_RECIPE,
        step=500,
        follows_others=True,
    ),
    TrainingOption(
        "d_model", int, "Model width", "The length of a number's embedding.", "128", step=16
    ),
    TrainingOption("heads", int, "Attention heads", "They must divide the model width.", "4"),
    TrainingOption("d_mlp", int, "Neurons", "The width of the hidden layer.", "512", step=64),
    TrainingOption(
        "attention",
        str,
        "Attention",
        "With constant, W_Q and W_K stay at zero.",
        "learned",
        {"learned": "Learned", "constant": "Constant"},
    ),
    TrainingOption(
        "start",
        str,
        "Start",
        "With split, each head starts on a or on b.",
        _FROM_RECIPE,
        {"random": "Random", "split": "Split"},
        in_form=False,
    ),
)
