"""Temperature scaling: the audit paper's grid search (section 3.8), and a shrunk form for small splits."""

from bisect import bisect_left
from typing import Literal

import numpy as np

from audit.stats.softmax import FloatArray, IntArray

NARROW_GRID: list[float] = np.geomspace(0.25, 4.0, 300).tolist()
WIDE_GRID: list[float] = np.geomspace(0.05, 10.0, 300).tolist()
SHRINKAGE = 2.0


def fit_temperature(labels: IntArray, logits: FloatArray, method: Literal["grid", "shrunk"]) -> float:
    """The grid's T with the least summed NLL of softmax(logits / T); `shrunk` adds 2 (ln T)² to that.

    `labels` (n,) and finite `logits` (n, classes) are those of the cal split. A tie goes to the lower T.
    """
    ordered = np.sort(np.asarray(logits, dtype=np.float64), axis=1)
    rivals = ordered[:, :-1] - ordered[:, -1:]
    shortfall = (ordered[:, -1] - logits[np.arange(len(labels)), labels]).sum()

    def loss(temperature: float) -> float:
        # log1p keeps the slope that a rounded probability of 1 would lose.
        return shortfall / temperature + np.log1p(np.exp(rivals / temperature).sum(axis=1)).sum()

    def best(grid: list[float]) -> int:
        if method == "shrunk":
            return int(np.argmin([loss(t) + SHRINKAGE * np.log(t) ** 2 for t in grid]))
        # NLL is convex in 1/T, so the grid's minimum is the first point that its successor does not beat.
        return bisect_left(range(len(grid) - 1), True, key=lambda i: loss(grid[i]) <= loss(grid[i + 1]))

    index = best(NARROW_GRID)
    if 0 < index < len(NARROW_GRID) - 1:
        return NARROW_GRID[index]
    return WIDE_GRID[best(WIDE_GRID)]


def on_grid_end(temperature: float) -> bool:
    """Whether the search ran out of grid, so that the cal split did not determine this temperature."""
    return bool(temperature <= WIDE_GRID[0] or temperature >= WIDE_GRID[-1])
