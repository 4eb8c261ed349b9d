"""Files of logits or probabilities that were made elsewhere, joined to a manifest by id."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.data.cells import as_text
from audit.data.folders import split_named
from audit.data.groups import group_key
from audit.data.manifest import PROBE, SPLITS, label_text, manifest_ids
from audit.data.probabilities import logits_of
from audit.data.tables import Table, examples, read_table
from audit.errors import InputError, suggestion

_SCORE = re.compile(r"(?i)(logit|prob)[\s_]+(.+)")
# Probabilities that were saved with two decimals miss 1 by up to this much for each class.
_ROUNDING = 0.005


class Scored(NamedTuple):
    logits: NDArray[np.float64]
    uncertainty: NDArray[np.float64] | None


def read_predictions(
    path: Path, classes: Sequence[str], expected: Mapping[str, pd.DataFrame], needed: Sequence[str]
) -> dict[str, Scored]:
    """`expected` has the `id` and `label` of each split, probe and external set, and fixes the rows' order.

    Only the `needed` sets are read. Of those, val may be absent as a whole, since no label depends on it.
    """
    headers = [f"{kind}_{name}" for kind in ("logit", "prob") for name in classes]
    table = read_table(path, ["id", "split", "label", "uncertainty", *headers])
    ids = manifest_ids(table.filled("id"))
    sets = _sets(table, ids, expected)
    kind, places = _score_columns(table, classes)
    values = np.column_stack([table.numbers_at(place) for place in places])
    uncertainty = table.numbers("uncertainty") if table.present(["uncertainty"]) else None
    scored = {}
    for name, rows in expected.items():
        if name not in needed or (name == "val" and not (sets == name).any()):
            continue
        order = _order(table, ids, np.flatnonzero(sets == name), rows["id"], name)
        _require_labels(table, ids, order, rows["label"], classes)
        _require_valid(table, ids, order, values, places, kind)
        if uncertainty is not None:
            _require_valid(table, ids, order, uncertainty[:, None], [table.place("uncertainty")], "")
        logits = values[order] if kind == "logit" else logits_of(values[order])
        scored[name] = Scored(logits, None if uncertainty is None else uncertainty[order])
    return scored


def _sets(table: Table, ids: "pd.Series[str]", expected: Mapping[str, pd.DataFrame]) -> NDArray[np.object_]:
    """For each row of the file, the split, probe or external set that it belongs to."""
    own = pd.concat([pd.Series(name, rows["id"]) for name, rows in expected.items() if name in SPLITS])
    frozen = ids.map(own).fillna("").to_numpy(object)
    stated = np.full(len(ids), "", object)
    if table.present(["split"]):
        cells = table.column("split")
        names = {
            cell: _set_named(table, line, cell, expected) for line, cell in cells.drop_duplicates().items()
        }
        stated = cells.map(names).to_numpy(object)
    outside = ~np.isin(stated, ["", *SPLITS])
    if (unknown := ~outside & (frozen == "")).any():
        hint = f"The manifest's ids look like '{own.index[0]}'."
        if len(expected.keys() - set(SPLITS)) and not outside.any():
            hint += " A row of a probe or external set needs that set's name in a column 'split'."
        raise _error(table, ids, np.flatnonzero(unknown), "is not in the manifest", hint)
    if (moved := ~outside & (stated != "") & (stated != frozen)).any():
        first = moved.argmax()
        problem = f"is in {stated[first]} here, but in {frozen[first]} in the manifest"
        raise _error(table, ids, np.flatnonzero(moved), problem, "Train and predict on the manifest's split.")
    return np.where(outside, stated, frozen)


def _set_named(table: Table, line: object, cell: str, expected: Mapping[str, pd.DataFrame]) -> str:
    if not cell or cell in expected:
        return cell
    probes = [name for name, rows in expected.items() if (rows["label"] == "").all()]
    near = {name.casefold(): name for name in expected} | ({PROBE: probes[0]} if len(probes) == 1 else {})
    if name := near.get(cell.casefold()) or split_named(cell):
        return name
    raise InputError(
        f"{table.path}:{line}: '{cell}' is no split, probe or external set of this dataset. "
        + suggestion(cell, expected)
    )


def _by_key(classes: Sequence[str]) -> dict[str, str]:
    """A class may also be spelt as the manifest stores it, or lose a leading `_` to `logit_`."""
    spellings = (lambda name: name.lstrip("_"), as_text, str)
    return {group_key(spelt(name)): name for spelt in spellings for name in classes}


def _score_columns(table: Table, classes: Sequence[str]) -> tuple[str, list[int]]:
    found: dict[str, dict[str, int]] = {"logit": {}, "prob": {}}
    keys = _by_key(classes)
    for place, title in enumerate(table.header):
        if match := _SCORE.fullmatch(title):
            kind, name = match[1].lower(), keys.get(group_key(label_text(match[2])))
            if name is None:
                raise InputError(
                    f"{table.path}: the column '{title}' is of no class of the manifest. "
                    + suggestion(match[2], classes)
                )
            if found[kind].setdefault(name, place) != place:
                raise InputError(f"{table.path}: two columns are '{kind}_{name}'. Keep one.")
    kind = max(found, key=lambda kind: len(found[kind]))
    if lacking := [f"'{kind}_{name}'" for name in classes if name not in found[kind]]:
        raise InputError(
            f"{table.path}: no column {examples(lacking)}. Give logit_<class> or prob_<class> for each class."
        )
    return kind, [found[kind][name] for name in classes]


def _order(
    table: Table, ids: "pd.Series[str]", rows: NDArray[np.intp], wanted: "pd.Series[str]", name: str
) -> NDArray[np.intp]:
    """The file's row for each wanted id."""
    given = pd.Index(ids.iloc[rows])
    if given.has_duplicates:
        fix = "Give one row for each id, and one file for each seed."
        raise _error(table, ids, rows[given.duplicated()], "is repeated", fix)
    if (unknown := ~given.isin(wanted)).any():
        hint = f"Its ids look like '{wanted.iloc[0]}'."
        raise _error(table, ids, rows[unknown], f"is not in the manifest of '{name}'", hint)
    places = given.get_indexer(pd.Index(wanted))
    if absent := [f"'{id}'" for id in wanted[places < 0]]:
        why = " The temperature is fitted on them." if name == "cal" else ""
        raise InputError(
            f"{table.path}: {len(absent):,} of the {len(wanted):,} ids of '{name}' are missing: "
            f"{examples(absent)}.{why}"
        )
    return rows[places]


def _require_labels(
    table: Table,
    ids: "pd.Series[str]",
    order: NDArray[np.intp],
    frozen: "pd.Series[str]",
    classes: Sequence[str],
) -> None:
    """A column of labels is not needed, but it shows whether the ids mean the same rows."""
    if not table.present(["label"]) or (frozen == "").all():
        return
    cells, keys = table.column("label"), _by_key(classes)
    names = cells.map({cell: keys.get(group_key(label_text(cell)), cell) for cell in cells.unique()})
    if names.str.fullmatch(r"-?\d*(\.0)?").all() and not set(names) - {""} <= set(classes):
        return  # Indices, in an order of the classes that only their author knows.
    stated = names.to_numpy(object)[order]
    if (wrong := (stated != "") & (stated != frozen.to_numpy(object))).any():
        first = wrong.argmax()
        problem = f"has the label '{stated[first]}', but '{frozen.iloc[first]}' in the manifest"
        raise _error(
            table, ids, order[wrong], problem, "If 'label' is the predicted class, rename the column."
        )


def _require_valid(
    table: Table,
    ids: "pd.Series[str]",
    order: NDArray[np.intp],
    values: NDArray[np.float64],
    places: Sequence[int],
    kind: str,
) -> None:
    values = values[order]
    if (bad := ~np.isfinite(values)).any():
        rows = bad.any(axis=1)
        problem = f"has no finite number in '{table.header[places[bad[rows][0].argmax()]]}'"
        raise _error(table, ids, order[rows], problem, "Every row needs one.")
    shares = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) <= _ROUNDING * len(places) + 1e-9)
    if kind == "prob" and not shares.all():
        fix = "Give shares from 0 to 1, or name the columns logit_<class>."
        raise _error(
            table, ids, order[~shares], "has probabilities that are negative or do not sum to 1", fix
        )


def _error(table: Table, ids: "pd.Series[str]", rows: NDArray[np.intp], problem: str, fix: str) -> InputError:
    more = f" (and {len(rows) - 1:,} more rows)" if len(rows) > 1 else ""
    return InputError(
        f"{table.path}:{table.lines[rows[0]]}: the id '{ids.iloc[rows[0]]}' {problem}{more}. {fix}"
    )
