"""The ways to give rows their splits: by fractions, by folds, or as the user has them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.data.groups import components, numbered
from audit.data.manifest import SPLITS
from audit.data.tables import examples
from audit.errors import InputError
from audit.splitting.assignment import assign

Shares = NDArray[np.float64]


def parse_shares(fractions: str | Sequence[float]) -> Shares:
    parts = fractions.replace("%", "").split(",") if isinstance(fractions, str) else list(fractions)
    shown = f"--fractions {','.join(map(str, parts))}"
    try:
        values = np.array([float(part) for part in parts])
    except ValueError:
        values = np.array([])
    if len(values) != len(SPLITS) or not (values >= 0).all():
        raise InputError(
            f"{shown}: give four numbers from 0 up for train, val, cal and test, as in 65,10,5,20."
        )
    if not any(math.isclose(values.sum(), whole, rel_tol=0.0101) for whole in (1, 100)):
        raise InputError(f"{shown}: they add up to {values.sum():g}. Make that 100, or 1.")
    # Rounded, so that 0.65 and 65 give the same split to the last row.
    return (values / values.sum()).round(12)


def by_fractions(data: str, rows: pd.DataFrame, shares: Shares, rng: np.random.Generator) -> list[str]:
    """`rows` have `label`, `group` and `cluster`, here and below."""
    fix = "Add data, leave the class out with --classes, or set a fraction to 0."
    return [SPLITS[index] for index in _deal(data, rows, shares, rng, "splits", fix)]


def by_folds(
    data: str, rows: pd.DataFrame, folds: int, shares: Shares, rng: np.random.Generator
) -> dict[str, "pd.Series[str]"]:
    """Each row is test in one fold. The rest of a fold is divided as train, val and cal are in `shares`."""
    fix = "Add data, leave the class out with --classes, or ask for fewer folds."
    tested_in = _deal(data, rows, np.full(folds, 1 / folds), rng, "folds", fix)
    return {
        f"split_{fold}": _carve(
            data, rows, pd.Series(["test" if at == fold else "train" for at in tested_in]), shares, rng
        )
        for fold in range(folds)
    }


def as_given(data: str, rows: pd.DataFrame, shares: Shares, rng: np.random.Generator) -> "pd.Series[str]":
    """The rows' own `split`, with those that it lacks taken from its train."""
    return _carve(data, rows, rows["split"], shares, rng)


def without_leaks(rows: pd.DataFrame) -> pd.DataFrame:
    """Of each unit, only the rows in the last of the splits that it has. So test stays whole."""
    rank = rows["split"].map(SPLITS.index)
    units = components(rows["group"].to_numpy(), rows["cluster"].to_numpy(), numbered(rows["id"]))
    return rows[rank == rank.groupby(units).transform("max")].reset_index(drop=True)


def _carve(
    data: str, rows: pd.DataFrame, splits: "pd.Series[str]", shares: Shares, rng: np.random.Generator
) -> "pd.Series[str]":
    in_train = splits == "train"
    shares = shares * [name == "train" or not (splits == name).any() for name in SPLITS]
    if not shares[0] or not in_train.any():
        raise InputError(f"{data}: nothing is left to train on. Give train rows and a fraction above 0.")
    dealt = by_fractions(data, rows[in_train], shares / shares.sum(), rng)
    return splits.mask(in_train, pd.Series(dealt, rows.index[in_train]))


def _deal(
    data: str, rows: pd.DataFrame, shares: Shares, rng: np.random.Generator, parts: str, fix: str
) -> NDArray[np.int64]:
    labels = rows["label"].reset_index(drop=True)
    units = components(rows["group"].to_numpy(), rows["cluster"].to_numpy())
    needed = np.count_nonzero(shares)
    available = pd.Series(units).groupby(labels).nunique()
    if len(available) > max(len(labels) // 4, 20) and pd.to_numeric(labels, errors="coerce").notna().all():
        fix = "These labels look like measurements. An audit needs classes: give --label, or bin them."
    if few := [f"'{name}' has {count}" for name, count in available.items() if count < needed]:
        raise InputError(
            f"{data}: too few groups to put every class in all {needed} {parts}: {examples(few, 10)} "
            f"(a patient, or a set of copies, counts once). {fix}"
        )
    chosen = assign(units, numbered(labels), shares, rng)
    reached = pd.Series(chosen).groupby(labels).nunique()
    if short := [f"'{name}'" for name, count in reached.items() if count < needed]:
        raise InputError(
            f"{data}: too few groups to put {examples(short, 10)} in all {needed} {parts}, "
            f"because other classes need the same groups elsewhere. {fix}"
        )
    return chosen
