"""`audit init` and `audit demo`, up to the training."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jsonschema import validate
from ruamel.yaml import YAML

import audit
from audit import InputError
from audit.data.manifest import read_manifest
from audit.protocol.reading import read_protocol

CHECKOUT = Path(__file__).parents[2]


def validate_as_an_editor(protocol):
    text = protocol.read_text(encoding="utf-8")
    schema = protocol.parent / text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    validate(YAML(typ="safe", pure=True).load(text), json.loads(schema.read_text()))


@pytest.fixture
def table(tmp_path):
    def table(counts, features=2, name="t.csv"):
        labels = np.repeat([f"c{index}" for index in range(len(counts))], counts)
        values = np.random.default_rng(0).normal(size=(len(labels), features)).round(3)
        rows = pd.DataFrame(values).add_prefix("x").assign(label=labels, patient=np.arange(len(labels)) + 100)
        rows.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return table


def test_a_small_table_gets_folds_and_a_protocol_that_plans(files):
    status, output = files.cli("init", "sklearn:breast_cancer")
    assert status == 0
    assert output.startswith("Found a table of 569 rows of 30 features in 2 classes: benign, malignant.")
    assert "first of 5 folds" in output
    assert output.endswith("audit run protocols/breast_cancer.yaml\n")
    validate_as_an_editor(protocol := files.path / "protocols" / "breast_cancer.yaml")
    assert audit.plan(protocol, out=files.out, jobs=1).trials["pending"].tolist() == [50, 50, 50]


def test_images_get_networks_and_nothing_is_overwritten(scans, tmp_path):
    data = scans.rename(tmp_path / "my scans: #1")
    result = audit.init(data, folder=tmp_path, group_regex=r"(C\d+)", fractions=(60, 20, 0, 20))
    entry = read_protocol(result.protocol).entry
    assert (list(entry.datasets), list(entry.endpoints)) == (["my_scans_1"], ["macro_f1", "nll"])
    assert result.found.endswith("Label: the folder. Group: the file name.")
    validate_as_an_editor(result.protocol)
    assert audit.check(result.protocol, tmp_path / "manifests").ok
    with pytest.raises(InputError, match="never overwritten"):
        audit.init(data, folder=tmp_path)


@pytest.mark.parametrize(("fractions", "lacking"), [("70,0,10,20", "val"), ("80,10,10,0", "test")])
def test_a_split_that_could_not_run_is_not_frozen(scans, tmp_path, fractions, lacking):
    with pytest.raises(InputError, match=f"nothing was frozen, because .* a {lacking} split"):
        audit.init(scans, folder=tmp_path / "work", fractions=fractions)
    assert not list(tmp_path.glob("work/*/*.*"))


@pytest.mark.parametrize(("counts", "options"), [([30, 4], {}), ([30, 30], {"fractions": "70,0,0,30"})])
def test_no_folds_for_a_rare_class_or_against_given_fractions(table, tmp_path, counts, options):
    result = audit.init(table(counts), folder=tmp_path, **options)
    assert result.split.manifest.folds == 0
    assert result.found.endswith("Label: the column 'label'. Group: the column 'patient'.")


@pytest.mark.parametrize(
    ("counts", "features", "reference", "analyses"),
    [([20, 20], 2, "Ensemble", 4), ([20, 20], 400, "Ensemble", 3), ([20] * 45, 120, "LightGBM", 2)],
)
def test_what_would_take_hours_is_commented_out(table, tmp_path, counts, features, reference, analyses):
    entry = read_protocol(audit.init(table(counts, features), folder=tmp_path).protocol).entry
    assert (entry.reference, len(entry.analyses)) == (reference, analyses)


@pytest.mark.parametrize(
    ("stem", "name"), [("aux", "aux_data"), ("1e3", "1e3"), ("-{}", "data"), ("e\u0301 x", "\xe9_x")]
)
def test_any_file_name_gives_a_valid_protocol(table, tmp_path, stem, name):
    file = read_protocol(audit.init(table([9, 9], name=f"{stem}.csv"), folder=tmp_path).protocol)
    assert file.locations({})[name].own.manifest.is_file()


@pytest.fixture
def untrained(monkeypatch):
    """The demo then returns what it would run."""
    monkeypatch.setattr("audit.commands.demo.run", lambda protocol, **options: (protocol, options))


def test_the_demo_is_that_of_the_checkout_and_resumes(untrained, tmp_path):
    protocol, options = audit.demo(tmp_path, jobs=1)
    assert options == {"out": tmp_path / "reports" / "demo", "jobs": 1}
    assert protocol.read_text() == (CHECKOUT / "protocols" / "demo.yaml").read_text()
    for name in ("digits.csv", "digits_held_out.csv"):
        ours, committed = (read_manifest(folder / "manifests" / name) for folder in (tmp_path, CHECKOUT))
        assert ours.digest == committed.digest
    (tmp_path / "manifests" / "digits_held_out.csv").unlink()
    assert audit.demo(tmp_path)[0] == protocol
    assert audit.check(protocol).ok


@pytest.mark.parametrize("name", ["protocols/demo.yaml", "manifests/digits_held_out.csv"])
def test_the_demo_writes_nothing_beside_a_users_file(untrained, tmp_path, name):
    (own := tmp_path / name).parent.mkdir()
    own.write_text(text := "id,split,label\na,train,x\n")
    with pytest.raises(InputError, match="not the demo's"):
        audit.demo(tmp_path)
    assert (list(tmp_path.glob("*/*")), own.read_text()) == ([own], text)
