import numpy as np
import pandas as pd

import audit
from audit.running.parts import Part
from audit.running.splits import composition


def test_a_composition_counts_classes_groups_copies_and_shortcuts(tmp_path):
    labels = np.arange(200) % 2
    table = pd.DataFrame({"patient": np.arange(200) // 4, "size": np.arange(200) * 7 % 200 + 0.5})
    table = table.assign(outcome=labels, label=labels)
    table.loc[1, ["size", "outcome"]] = table.loc[0, ["size", "outcome"]]  # with another label
    table.loc[[4, 6], "size"] = table.loc[2, "size"]
    table.to_csv(tmp_path / "t.csv", index=False)
    result = audit.split(tmp_path / "t.csv", tmp_path / "m.csv", label="label", group="patient")
    found = composition(Part(result.manifest, None))
    assert found.rows == result.counts.to_dict("list")
    assert (found.groups, found.grouped_rows) == (50, 200)
    assert (found.copy_sets, found.copies, found.conflicting_sets) == (2, 5, 1)
    assert len(found.shortcuts) == 1 and "'outcome'" in found.shortcuts[0]
