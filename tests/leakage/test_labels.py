import pytest

import audit


@pytest.mark.parametrize("kind", ["features", "listing", "private"])
def test_a_label_corrected_after_freezing_is_a_finding(kind, tmp_path, listing):
    table, manifest = tmp_path / "data" / "t.csv", tmp_path / "m.csv"
    rows = [(f"{n}.png", ("ill", "well")[n % 2], str(n)) for n in range(40)]
    listing(table, rows)
    if kind == "features":
        table.write_text(table.read_text().replace("path,", "size,").replace(".png", ".5"))
    audit.split(table, manifest, private=kind == "private")
    assert audit.check(manifest).ok
    table.write_text(table.read_text().replace("well,7\n", "ill,7\n"))
    (finding,) = audit.check(manifest).findings
    assert finding.kind == "changed" and "1 label changed" in finding.message
    assert kind == "private" or finding.ids == ["7.png" if kind == "listing" else "7"]


def test_measurements_as_labels_are_named_as_the_cause(tmp_path):
    (tmp_path / "t.csv").write_text("age,label\n" + "".join(f"{n * 7 % 13},{n / 7}\n" for n in range(100)))
    with pytest.raises(audit.InputError, match="look like measurements"):
        audit.split(tmp_path / "t.csv", tmp_path / "m.csv")
