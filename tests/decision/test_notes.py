from audit.decision.phrases import name_seeds
from audit.decision.results import judge


def test_runs_of_seeds_are_shortened():
    assert name_seeds([7, 0, 2, 1, 10]) == "seeds 0-2, 7, 10"
    assert name_seeds([3]) == "seed 3"


def test_overrides_and_differing_machines_are_named(make_results):
    def move(key, predictions, outcome):
        if (key.candidate, key.seed) == ("Bad", 1):
            outcome["device"] = {"type": "cuda", "name": "H100", "precision": "bfloat16"}
            outcome["versions"] = {"torch": "2.12.0", "timm": "1.0.15"}

    assert judge(make_results(edit=move, overrides={"Good": {"epochs": 40}})).notes == [
        "Training override: Good has epochs 40 instead of 30.",
        "Trials differ in device: cuda H100 for d/Bad seed 1; otherwise cpu x86_64.",
        "Trials differ in precision: bfloat16 for d/Bad seed 1; otherwise float32.",
        "Trials differ in the version of torch: 2.12.0 for d/Bad seed 1; otherwise 2.11.0.",
    ]


def test_a_collapsed_seed_is_flagged_and_stays_in(make_results):
    def collapse(key, predictions, outcome):
        if (key.candidate, key.seed) == ("Good", 4):
            predictions["test"].logits[:, 0] += 100

    endpoints = {"macro_f1": {"margin": 0.05}}
    results = judge(make_results({"Full": 2, "Good": 3}, seeds=range(6), edit=collapse, endpoints=endpoints))
    assert results.decisions[["n", "label"]].to_numpy().tolist() == [[6, "INCONCLUSIVE"]]
    constant, outlier = results.notes
    assert constant == "One class is predicted for every row on this test set by d/Good seed 4."
    assert outlier.startswith("Outlying seeds of d/Good on this test set: macro_f1 is 0.1667 for seed 4 ")


def test_thin_and_absent_classes_are_named(make_results):
    notes = judge(make_results(rows={"test": 2}, endpoints={"recall:cyst": {"margin": 0.1}})).notes
    assert any(note.startswith("Low support for recall:cyst in d") for note in notes)
    assert any(note.startswith("Class 'malignant' of d has no test row") for note in notes)
