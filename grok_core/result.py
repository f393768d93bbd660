"""What the results of analyses share: a short repr, and tables for notebooks."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor
lazy import pandas as pd

_LONGEST_REPR = 400


class Result:
    """A base for dataclasses whose repr fits a few lines, however much they hold."""

    def __init_subclass__(cls) -> None:
        # `dataclass` would write its own repr into any class that has none.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        """Show the fields that fit, and only the names of the rest."""
        names = [name for name in getattr(self, "__dataclass_fields__", ()) if name[0] != "_"]
        shown = {name: f"{name}={_SHORT.repr(getattr(self, name))}" for name in names}
        for name in sorted(names, key=lambda name: -len(shown[name])):
            if len(", ".join(shown.values())) > _LONGEST_REPR:
                shown[name] = f"{name}=…"
        return f"{type(self).__name__}({', '.join(shown.values())})"


class _Short(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, Tensor):
            return f"tensor{list(x.shape)}"
        return f"{x:.4g}" if isinstance(x, float) else super().repr1(x, level)


_SHORT = _Short(maxlevel=2, maxtuple=8, maxlist=8, maxdict=8, maxstring=80, maxother=80)


def frame(
    table: Iterable[Mapping[str, Any]] | Mapping[str, Any], index: str | None = None
) -> pd.DataFrame:
    """Make a data frame from rows, or from columns that may be tensors."""
    if isinstance(table, Mapping):
        table = {k: v.numpy() if isinstance(v, Tensor) else v for k, v in table.items()}
    found = pd.DataFrame(table if isinstance(table, Mapping) else list(table))
    return found.set_index(index) if index else found
