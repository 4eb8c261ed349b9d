"""A clinic's table, from the split to explanations."""

import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import audit
from audit import InputError

PROTOCOL = """\
seeds: 2
datasets:
  d: {manifest: d.csv, positive: Ill, external: {b: b.csv}}
columns: {without: [Ward]}
candidates:
  Trees:
    model: tree_ensemble
    lightgbm: {n_estimators: 20}
    random_forest: {n_estimators: 20}
    gradient_boosting: {n_estimators: 20}
  Linear: {model: logistic}
  Blind: {model: logistic, columns: {only: [side]}}
reference: Trees
analyses:
  overview:
  association:
  deferral: {threshold: 0.05, draws: 100}
  importance: {shap_rows: 20}
  subgroups: {by: {Age: [50], Ward: null}, draws: 100}
"""


def patients(count, seed):
    random = np.random.default_rng(seed)
    size = random.normal(3, 1, count)
    return pd.DataFrame(
        {
            "Record": [f"00{seed}-{row}" for row in range(count)],
            "Age": random.integers(20, 80, count),
            "Size [cm]: $x$": np.where(random.random(count) < 0.05, np.nan, size.round(3)),
            "Side": random.choice(["left", "right"], count),
            "Ward": ["Dr Rare", *random.choice(["=A1", "north"], count - 1)],
            "label": np.where(random.random(count) < expit(3 * (size - 3)), "ill", "well"),
        }
    )


@pytest.fixture(scope="module")
def clinic(template, tmp_path_factory):
    project = type(template)(tmp_path_factory.mktemp("clinic"))
    patients(600, 0).to_csv(project.path / "clinic.csv", index=False)
    other = patients(80, 1).replace({"right": "RIGHT ", "left": "both"}).drop(columns="Ward").iloc[:, ::-1]
    other.to_csv(project.path / "other.csv", index=False, sep=";", decimal=",")
    audit.split(project.path / "clinic.csv", project.path / "d.csv", id="Record", fractions=(60, 0, 10, 30))
    audit.split(project.path / "other.csv", project.path / "b.csv", id="Record", external=True)
    project.protocol.write_text(PROTOCOL)
    assert not project.run().failures
    return project


def stored(project, candidate="Trees", seed=0, split="test"):
    table = pd.read_parquet(project.out / f"trials/d/{candidate}/{seed}/predictions.parquet")
    table = table[table["split"] == split]
    return (
        table.set_index(table["id"].astype(int))
        .sort_index()
        .assign(said=lambda t: t["logit_ill"] > t["logit_well"])
    )


def analysis(project, name, query):
    return pd.read_csv(project.out / "analyses" / f"{name}.csv").query(query)


def test_a_model_without_the_telling_column_is_caught(clinic):
    decisions = pd.read_csv(clinic.out / "decisions.csv").query(
        "candidate == 'Blind' and endpoint == 'macro_f1'"
    )
    assert decisions[["dataset", "label"]].to_numpy().tolist() == [["d", "INFERIOR"], ["d:b", "INFERIOR"]]


def test_deferral_matches_scikit_learn_on_the_kept_rows(clinic):
    rows = analysis(clinic, "deferral", "dataset == 'd' and part == 'metrics' and rows == 'kept'").set_index(
        "measure"
    )
    kept = [stored(clinic, seed=seed).query("uncertainty <= 0.05") for seed in (0, 1)]
    recall = np.mean([metrics.recall_score(each["label"] == "ill", each["said"]) for each in kept])
    area = np.mean([metrics.roc_auc_score(each["label"] == "ill", each["logit_ill"]) for each in kept])
    assert rows.loc[["recall", "auroc", "coverage"], "value"].tolist() == pytest.approx(
        [recall, area, sum(map(len, kept)) / 360]
    )
    assert (
        (rows["lower"] <= rows["value"]) & (rows["value"] <= rows["upper"]) & (rows["coverage"] < 1)
    ).all()


def test_subgroups_go_by_any_column(clinic):
    rows = analysis(clinic, "subgroups", "dataset == 'd' and candidate == 'Linear' and measure == 'accuracy'")
    test = stored(clinic, "Linear").join(patients(600, 0)[["Age", "Ward"]])
    right = test["said"] == (test["label"] == "ill")
    by_age, values = right.groupby(test["Age"] >= 50).mean(), rows.set_index(["column", "group"])["value"]
    assert values["Age"].tolist() == pytest.approx([*by_age, np.ptp(by_age)])
    assert values["Ward", "'=A1"] == pytest.approx(right[test["Ward"] == "=A1"].mean())


def test_all_views_of_importance_find_the_telling_column(clinic):
    rows = analysis(clinic, "importance", "candidate != 'Blind' and feature == feature")
    leading = rows.loc[rows.groupby(["candidate", "measure"])["value"].idxmax()]
    assert (len(leading), set(leading["feature"]), set(leading["value"])) == (8, {"Size [cm]: $x$"}, {1})
    assert set(rows["feature"]) == {"Age", "Side", "Size [cm]: $x$"}


def test_what_is_fit_to_send_names_no_patient_and_beeswarms_stay_private(clinic):
    for path in [
        *(clinic.out / "analyses").iterdir(),
        *clinic.out.glob("report.*"),
        *clinic.out.glob("*.json"),
        *clinic.out.glob("tables/*"),
    ]:
        text = re.sub('base64,[^"]*', "", path.read_text())
        assert "Dr Rare" not in text and "000-1" not in text
    assert [path.name for path in clinic.out.glob("private/figures/*")] == ["importance-d.png"]
    assert "(figures/deferral-d%40b-Trees.png)" in (clinic.out / "report.md").read_text()
    missing = analysis(clinic, "overview", "measure == 'missing'").set_index("feature")["value"]
    assert missing.to_dict() == patients(600, 0).iloc[:, 1:4].isna().sum().to_dict()


def test_an_edited_analysis_is_drift_and_deferral_is_computed_again(clinic, tmp_path):
    project = clinic.copy(tmp_path / "copy")
    assert audit.decide(project.out, check=True).drift == []
    for name in ("deferral", "association"):
        path = project.out / "analyses" / f"{name}.csv"
        path.write_text(path.read_text().replace("0.", "1.", 1))
    assert sum("edited since" in line for line in audit.decide(project.out, check=True).drift) == 2
    for name in ("overview", "importance", "subgroups"):  # whose figures take time
        (project.out / "analyses" / f"{name}.json").unlink()
    audit.decide(project.out)
    assert (project.out / "analyses/deferral.csv").read_text() == (
        clinic.out / "analyses/deferral.csv"
    ).read_text()
    assert ["association" in line for line in audit.decide(project.out, check=True).drift] == [True]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[Ward]", "[Wart]", r":4: no table has the feature 'Wart'. Did you mean 'Ward'"),
        ("Ward: null", "Wing: null", r":19: analysis 'subgroups': no dataset's table has a column 'Wing'"),
        ("positive: Ill", "positive: sick", r":3: 'sick' is no class"),
        ("overview:", "overveiw:", r":15: unknown analysis 'overveiw'. Did you mean 'overview'"),
        ("Linear: {model: logistic}", "Linear: {model: simple}", r":11: 'Linear' is a network for images"),
    ],
)
def test_a_mistake_is_named_before_any_fit(clinic, tmp_path, old, new, message):
    project = clinic.copy(tmp_path / "copy")
    shutil.rmtree(project.out)
    project.edit(old, new)
    with pytest.raises(InputError, match=message):
        project.run()


def test_predictions_are_the_stored_ones_calibrated_and_averaged(clinic, tmp_path):
    table = audit.predict(
        clinic.out, clinic.path / "other.csv", candidate="Trees", output=tmp_path / "out.csv"
    )
    temperatures = pd.read_csv(clinic.out / "metrics.csv").query(
        "dataset == 'd' and candidate == 'Trees' and metric == 'temperature'"
    )
    seeds = [stored(clinic, seed=seed, split="b") for seed in (0, 1)]
    shares = [
        softmax(each[["logit_ill", "logit_well"]] / t, axis=1)
        for each, t in zip(seeds, temperatures["value"], strict=True)
    ]
    assert table[["prob_ill", "prob_well"]].to_numpy() == pytest.approx(np.mean(shares, axis=0))
    assert table["defer"].tolist() == (sum(each["uncertainty"] for each in seeds) / 2 > 0.05).tolist()
    assert (
        pd.read_csv(tmp_path / "out.csv", dtype=str)["Record"].tolist() == patients(80, 1)["Record"].tolist()
    )
    with pytest.raises(InputError, match="is no earlier prediction"):
        audit.predict(
            clinic.out, clinic.path / "other.csv", candidate="Trees", output=clinic.path / "other.csv"
        )


def test_a_row_gets_the_same_result_alone_and_bad_rows_are_named(clinic):
    model, rows = audit.load(clinic.out, "Trees"), patients(30, 2)
    together = model.predict(rows).drop(columns="id")
    alone = pd.concat([model.predict(row) for row in rows.to_dict("records")], ignore_index=True)
    pd.testing.assert_frame_equal(alone.drop(columns="id"), together)
    with pytest.raises(InputError, match="no column 'Age'"):
        model.predict(rows.drop(columns="Age"))
    with pytest.raises(InputError, match=r":1: 'old' in 'Age' is not a number"):
        model.predict(rows.assign(Age="old"))
    with pytest.raises(InputError, match="a dict of one row, not list"):
        model.predict(rows.to_dict("records"))
    with pytest.raises(InputError, match="fails on these inputs"), np.errstate(over="ignore"):
        model.predict(rows.assign(Age=1e300))
    pd.testing.assert_frame_equal(model.predict(rows.iloc[0]).drop(columns="id"), together[:1])


@pytest.mark.parametrize("name", ["rows-contributions.csv", "rows-0.png"])
def test_explaining_rows_replaces_only_an_earlier_explanation(clinic, tmp_path, name):
    explain = partial(audit.explain, clinic.out, patients(1, 2), candidate="Linear", output=tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="no earlier explanation"):
        explain()
    assert (tmp_path / name).read_text() == "mine"
    (tmp_path / name).unlink()
    assert explain().equals(explain())


def test_a_rows_contributions_add_up_to_the_models_output(clinic, tmp_path):
    patients(600, 0).loc[stored(clinic).index[:2]].to_csv(tmp_path / "new.csv", index=False)
    status, _ = clinic.cli(
        "explain", clinic.out, tmp_path / "new.csv", "--candidate", "Trees", "--class", "ill", "-o", tmp_path
    )
    table = (
        pd.read_csv(tmp_path / "new-contributions.csv")
        .groupby("id")
        .agg({"base": "first", "contribution": "sum"})
    )
    expected = np.mean([np.exp(stored(clinic, seed=seed)["logit_ill"].iloc[:2]) for seed in (0, 1)], axis=0)
    assert (status, (tmp_path / "new-1.png").is_file()) == (0, True)
    assert table.sum(axis=1).to_numpy() == pytest.approx(expected, abs=1e-6)
