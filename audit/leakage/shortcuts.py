"""Ways in which a model could score well without learning the task. They are warnings, not leaks."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.data.groups import components
from audit.data.tables import examples
from audit.leakage.survey import Survey

MOST_ROWS = 20_000
FEWEST_UNITS = 20
FOLDS = 5
BINS = 32
# How far balanced accuracy must get from chance towards 1. No file's size should say anything of its label,
# whereas a good marker does: the best measurement of the Wisconsin biopsies reaches 0.8.
IMAGE_SKILL = 0.25
COLUMN_SKILL = 0.9
LONE_COLUMN_SKILL = 0.8
"""Suffices where no other column gets half way: real markers come in correlated sets."""


def shortcuts(found: Survey, rows: pd.DataFrame) -> list[str]:
    """`rows` are those of `Survey.tied`."""
    rows = rows.assign(unit=components(rows["group"].to_numpy(), rows["cluster"].to_numpy()))
    rows = rows[(rows["label"] != "") & (rows["sha256"] != "")]
    if len(rows) > MOST_ROWS:
        rows = rows.sample(MOST_ROWS, random_state=0)
    labels, classes = pd.factorize(rows["label"])
    units = pd.factorize(rows["unit"])[0]
    if len(classes) < 2 or units.max() < FEWEST_UNITS - 1:
        return []
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
    chance, units_by_class = 1 / len(classes), pd.Series(units).groupby(labels).nunique().to_numpy()

    def giveaways(traits: dict[str, list[pd.Series]], skill: float) -> list[str]:
        scores = {
            name: max(_predictability(_bins(values), labels, folds) for values in forms)
            for name, forms in traits.items()
        }
        if sum(score >= (1 + chance) / 2 for score in scores.values()) == 1:
            skill = min(skill, LONE_COLUMN_SKILL)
        # Three standard errors of a balanced accuracy at chance, or a small set would be flagged by luck.
        luck = 3 * np.sqrt(chance * (1 - chance) * (1 / units_by_class).sum()) / len(classes)
        return [
            f"{name} ({score:.0%})"
            for name, score in sorted(scores.items(), key=lambda item: -item[1])
            if score >= chance + max(skill * (1 - chance), luck)
        ]

    scale = f"balanced accuracy, where chance is {chance:.0%}"
    if found.source.features is not None:
        values = found.source.features.values.iloc[rows["id"].astype(int)]
        if names := giveaways({f"'{name}'": [column] for name, column in values.items()}, COLUMN_SKILL):
            return [
                f"One column gives the label away ({scale}): {examples(names, 5)}. If it was recorded "
                "after the outcome, or is the outcome in other words, take it out of the table."
            ]
    elif "width" in rows:
        size = rows["width"].astype(str) + "x" + rows["height"].astype(str)
        traits = {"size": [size, rows["width"], rows["height"]], "format": [rows["format"]]}
        if names := giveaways(traits, IMAGE_SKILL):
            return [
                f"The label is predictable from an image's {' or '.join(names)} alone ({scale}). The classes "
                "probably come from different sources, and a model may learn the source."
            ]
    return []


def _bins(values: pd.Series) -> NDArray[np.intp]:
    """Numbers by quantile and anything else by value. Being missing is a value, since it can tell too."""
    if values.dtype.kind not in "if":
        return pd.factorize(values, use_na_sentinel=False)[0]
    numbers = values.to_numpy(float)
    known = np.sort(numbers[~np.isnan(numbers)])
    count = min(BINS, max(2, len(known) // 8))
    edges = np.unique(known)
    if len(edges) > count:
        edges = np.unique(known[np.arange(1, count) * len(known) // count])
    # A value on an edge may be a common one, so it has a bin to itself if it is repeated.
    below, up_to = np.searchsorted(edges, numbers, "left"), np.searchsorted(edges, numbers, "right")
    repeated = np.searchsorted(known, numbers, "right") - np.searchsorted(known, numbers, "left") > 2
    return np.where(np.isnan(numbers), 0, 1 + np.where(repeated, below + up_to, 2 * up_to))


def _predictability(bins: NDArray[np.intp], labels: NDArray[np.intp], folds: NDArray[np.int64]) -> float:
    """Cross-validated balanced accuracy of guessing for each bin the class with the largest share in it."""
    # Only the pairs of a bin and a class that occur: all of them may not fit in memory.
    classes = labels.max() + 1
    pairs, pair = np.unique(bins * classes + labels, return_inverse=True)
    bin, label = np.divmod(pairs, classes)
    starts, bin = np.unique(bin, return_index=True, return_inverse=True)[1:]
    hits = np.zeros(classes)
    for fold in range(FOLDS):
        held, others = (np.bincount(pair, where) for where in (folds == fold, folds != fold))
        shares = others / np.maximum(np.bincount(label, others), 1)[label]
        best = shares == np.maximum.reduceat(shares, starts)[bin]
        # In a bin that the other folds lack, every class is as good a guess.
        ties = np.where(shares > 0, np.bincount(bin, best)[bin], classes)
        hits += np.bincount(label, held * best / ties)
    return float((hits / np.bincount(labels)).mean())
