"""A manifest's composition, for the report."""

import pandas as pd

from audit.data.groups import components, numbered
from audit.data.manifest import SPLITS
from audit.running.parts import Part
from audit.store.splits import Composition


def composition(part: Part) -> Composition:
    manifest, rows = part.manifest, part.manifest.rows
    counts = rows.groupby([rows["label"], manifest.splits()])["id"].count().unstack(fill_value=0)
    sets = pd.Series(components(rows["cluster"].to_numpy(), numbered(rows["sha256"])))
    copied = sets.duplicated(keep=False)
    labels = rows.assign(set=sets).loc[copied].groupby("set")["label"].nunique()
    return Composition(
        manifest=part.digest,
        rows={split: counts[split][manifest.classes].tolist() for split in SPLITS if split in counts},
        groups=rows["group"].nunique(),
        grouped_rows=int(rows["group"].duplicated(keep=False).sum()),
        copy_sets=len(labels),
        copies=int(copied.sum()),
        conflicting_sets=int((labels > 1).sum()),
        searched=bool(manifest.options.get("copies")),
        shortcuts=manifest.sidecar.shortcuts if manifest.sidecar else [],
    )
