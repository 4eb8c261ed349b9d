import pytest

from audit.decision.results import judge
from audit.report import files
from audit.store.lock import read_lock
from audit.store.splits import Composition, write_splits

CLASSES = ["<script>alert(1)</script>", "=1+1 $x^2$ 50% & #_{}~", "[a]\\b--c *β* é\n|"]
ROWS = {"train": 99, "val": 21, "cal": 120, "test": 300, "far": 80, "site": 60}


@pytest.fixture
def awkward(make_results):
    """Reports an audit with awkward names, an external set, a lost trial and a diverged one."""

    def edit(key, predictions, outcome):
        outcome["history"] = [{"epoch": n, "train_loss": 1 / n, "val_macro_f1": n / 4} for n in (1, 2, 3)]
        if key[1:3] == ("Größe_1.5 +", 0):
            predictions["test"].logits[0] *= -1e30
        return key[1:3] != ("Lost", 1)

    def make(**settings):
        skills = {"Full": 2, "Good": 3, "Größe_1.5 +": 1, "Lost": 2}
        folder = make_results(skills, edit=edit, classes=CLASSES, rows=ROWS, external=["site"], **settings)
        counts = {split: [ROWS[split] // 3] * 3 for split in ("train", "val", "cal", "test")}
        facts = {"groups": 200, "grouped_rows": 500, "copy_sets": 2, "copies": 5, "conflicting_sets": 1}
        own = Composition(
            manifest="0" * 64, rows=counts, searched=True, shortcuts=["<b>Size</b> tells."], **facts
        )
        write_splits(folder, dict.fromkeys(read_lock(folder).protocol.datasets, own))
        files.write_report(results := judge(folder))
        return results

    return make
