"""Every neuron's blocks from batches of inputs, without ever holding the neurons' grids.

A block's nine products span the waves in a, in b, in a + b and in a − b. So all blocks of a neuron
follow from four sums of its grid: along rows, columns and both kinds of diagonal.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from grok_core.tasks.fourier import CONSTANT, COS, SIN, Blocks
from grok_core.tasks.task import Task

CLUSTER_THRESHOLD = 0.85
_ROWS_IN_CACHE = 512
_STEADY = 1e-6  # a variance under this share of the mean square is rounding error


class GridLines:
    """For a batch of inputs, those on each row, column and diagonal."""

    def __init__(self, task: Task, a: Tensor, b: Tensor) -> None:
        cycle, order = torch.tensor(task.cycle), len(task.cycle)
        place = torch.zeros(task.p, dtype=torch.long).index_put_([cycle], torch.arange(order))
        self.counted = task.on_cycle[a, b].float()
        inputs = self.counted.nonzero().flatten()
        x, y = place[a[inputs]], place[b[inputs]]
        numbers = cycle[torch.stack([x, y, x + y, x - y]) % order]
        lines, entries = (numbers + task.p * torch.arange(4)[:, None]).flatten().sort(stable=True)
        self.inputs = inputs.repeat(4)[entries]
        self.starts = torch.searchsorted(lines, torch.arange(4 * task.p))


class NeuronSums:
    """Running sums over one layer's neurons."""

    def __init__(self, task: Task, neurons: int) -> None:
        self._task, self._scale = task, 0.0
        self._sums = torch.zeros(4 * task.p, neurons, dtype=torch.float32)
        self._squares = torch.zeros(neurons, dtype=torch.float64)

    def add(self, lines: GridLines, neurons: Tensor) -> None:
        """Add a batch [input, neuron]."""
        # Decay leaves some neurons so faint that their squares would vanish in float32.
        self._scale = self._scale or 1e11 / max(1, *(abs(end.item()) for end in neurons.aminmax()))
        self._sums = self._sums + F.embedding_bag(lines.inputs, neurons, lines.starts, mode="sum")
        parts = zip(neurons.split(_ROWS_IN_CACHE), lines.counted.split(_ROWS_IN_CACHE), strict=True)
        for rows, counted in parts:
            self._squares = self._squares + counted @ (rows * self._scale).square_()

    # The rest holds once every input has been added.

    def best_frequencies(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each neuron's frequency, that block's share of its variance, and if it varies."""
        order = len(self._task.cycle)
        sums = self._sums * self._scale
        power = self._waves_along_lines(sums, self._task.basis.waves).square_().sum(2) / order
        if order % 2 == 0:
            power[3, -1] = 0  # at the last frequency, a + b and a − b give the same wave
        best, rows = power.sum(0).max(0)
        variance = self._squares - (sums[: self._task.p].double().sum(0) / order).square()
        alive = variance > _STEADY * self._squares
        return rows + 1, (best / variance).where(alive, 0).clamp_max(1).float(), alive

    def cluster_sizes(self) -> Tensor:
        """Count the neurons in each frequency's cluster."""
        best, explained, _ = self.best_frequencies()
        rows = best[explained > CLUSTER_THRESHOLD] - 1
        return rows.bincount(minlength=len(self._task.basis.frequencies))

    def blocks(self, frequencies: Iterable[int]) -> Blocks:
        waves = self._task.basis.waves_of(frequencies)
        in_a, in_b, in_sum, in_difference = self._waves_along_lines(self._sums, waves)
        heights = waves.amax(-1)[..., None]  # [frequency, wave, 1]
        coefficients = waves.new_zeros(len(waves), 3, 3, self._sums.shape[1])
        coefficients[:, COS:, CONSTANT] = heights[:, :COS] * in_a
        coefficients[:, CONSTANT, COS:] = heights[:, :COS] * in_b
        # As in cos a cos b = (cos(a + b) + cos(a − b)) / 2.
        plus, minus = (heights[:, COS:SIN] / 2 * (in_sum + s * in_difference) for s in (1, -1))
        coefficients[:, COS:, COS] = plus
        coefficients[:, COS, SIN], coefficients[:, SIN, SIN] = minus[:, 1], -minus[:, 0]
        return Blocks(waves, coefficients)

    @staticmethod
    def _waves_along_lines(sums: Tensor, waves: Tensor) -> Tensor:
        """[kind of line, frequency, (cos, sin), neuron]"""
        along = waves[:, COS:].flatten(0, 1) @ sums.unflatten(0, (4, -1))
        return along.unflatten(1, (len(waves), 2))
