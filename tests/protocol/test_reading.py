import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from audit.errors import InputError
from audit.protocol.reading import read_protocol
from audit.protocol.resolved import DataFacts
from audit.protocol.resolving import resolve, stated_candidate
from audit.protocol.schema import Name
from audit.store.changes import require_unchanged

VALID = """\
seeds: 3
datasets:
  d:
    manifest: d.csv
    probes: {far: far.csv}
training: {epochs: 4}
candidates:
  Full: {model: full, loss: edl}
  Slim: {model: simple, width: 256}
reference: Full
"""


@pytest.fixture
def resolved(tmp_path):
    def resolved(text, cal=200):
        (tmp_path / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        file = read_protocol(tmp_path / "p.yaml")
        rows = {"train": 50, "val": 9, "test": 20} | ({"cal": cal} if cal else {})
        facts = {
            name: DataFacts(
                manifest="m", classes=["a", "b"], rows=rows, probes=dict.fromkeys(entry.probes, "p")
            )
            for name, entry in file.entry.datasets.items()
        }
        return resolve(file, facts, {name: stated_candidate(file, name) for name in file.entry.candidates})

    return resolved


def rules(protocol, dataset="d"):
    return {
        name: rule.model_dump(exclude_none=True)
        for name, rule in protocol.datasets[dataset].endpoints.items()
    }


def test_defaults_are_the_papers(resolved):
    protocol = resolved(VALID)
    assert (protocol.name, protocol.seeds, protocol.confidence) == ("p", [0, 1, 2], 0.9)
    assert rules(protocol) == {
        "macro_f1": {"margin": 0.01},
        "ts_nll": {"margin": 0.02},
        "ood_auroc:far": {"veto": 0.03},
    }
    assert protocol.candidates["Slim"].settings["loss"] == "ce"
    assert (protocol.training.batch_size, protocol.training.patience, protocol.training.image_size) == (
        16,
        8,
        224,
    )


@pytest.mark.parametrize(("cal", "method"), [(99, "shrunk"), (100, "grid")])
def test_a_small_cal_split_gets_the_shrunk_temperature(resolved, cal, method):
    assert resolved(VALID, cal).datasets["d"].calibration == method
    assert resolved(VALID + "calibration: grid", cal).datasets["d"].calibration == "grid"


def test_endpoints_follow_the_probes_and_the_cal_split(resolved):
    text = VALID.replace("{far: far.csv}", "{far: f.csv, near: n.csv}\n  e: {manifest: e.csv}")
    protocol = resolved(
        text + "endpoints: {'ood_auroc:near': {veto: 0.1}, ood_auroc: {veto: 0.03}, ece: {margin: 0}}"
    )
    assert rules(protocol) == {
        "ece": {"margin": 0},
        "ood_auroc:far": {"veto": 0.03},
        "ood_auroc:near": {"veto": 0.1},
    }
    assert list(rules(protocol, "e")) == ["ece"]
    assert list(rules(resolved(text, cal=0), "e")) == ["macro_f1"]
    assert resolved(text, cal=0).datasets["e"].untested == ["ts_nll", "ood_auroc"]
    with pytest.raises(InputError, match="needs a cal split"):
        resolved(VALID + "endpoints: {ts_nll: {margin: 0.02}}", cal=0)


def test_an_override_keeps_the_rest_of_the_common_recipe(resolved):
    protocol = resolved(VALID.replace("width: 256", "training: {head_lr: 1e-2}"))
    assert protocol.candidates["Slim"].training.epochs == 4
    assert (protocol.overrides("Slim"), protocol.overrides("Full")) == ({"head_lr": 0.01}, {})


def test_choices_may_be_in_any_case(resolved):
    assert resolved(VALID.replace("model: full, loss: edl", "model: Full, loss: EDL")) == resolved(VALID)


def test_no_is_text_and_a_number_can_name_a_dataset(resolved):
    protocol = resolved(VALID.replace("Full", "no").replace("  d:", "  2024:"))
    assert (protocol.reference, list(protocol.datasets)) == ("no", ["2024"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("width", "widht", r"p.yaml:9: unknown setting 'widht' for model 'simple'. Did you mean 'width'\?"),
        ("epochs", "Epochs", r":6: unknown setting 'Epochs'. Did you mean 'epochs'\?"),
        ("probes", "probe", r":5: unknown setting 'probe'. Did you mean 'probes'\?"),
        ("loss: edl", "gate: {flor: 1}", r":8: .*Did you mean 'floor'\?"),
        ("loss: edl", "contex: true", r":8: .*Did you mean 'context'\?"),
        ("model: full", "model: ful", r":8: unknown model 'ful'. Did you mean 'full'\?"),
        ("  Slim:", "  Full:", r':9: duplicate key "Full"'),
        ("  Slim:", "  full:", r":9: .*would share a folder"),
        ("  Slim:", "  ../x:", r":9: .*a name becomes a folder"),
        ("seeds: 3", "seeds: 1", r":1: .*at least 2"),
        ("seeds: 3", "seeds: [1, 1]", r":1: .*twice"),
        ("seeds: 3", "seeds: true", r":1: .*number of seeds"),
        ("seeds: 3\n", "", r"'seeds' is missing"),
        ("epochs: 4", "epochs: 4.5", r":6: training.epochs should be a valid integer, but is 4.5"),
        ("epochs: 4", "head_lr: .nan", r":6: .*finite"),
        ("width: 256", "width: 100", r":9: .*must divide"),
        ("width: 256", "seeds: 2", r":9: .*context"),
        ("width: 256", "context: true", r"no candidate to compare"),
        ("width: 256", "weights: w.pth", r":9: .*safetensors"),
        ("reference: Full", "reference: full", r":10: .*Did you mean 'Full'\?"),
        ("probes: {far: far.csv}", "candidates: [Slim]", r":5: .*must include the reference"),
        ("{far:", "{test:", r":5: .*name of a split"),
        (
            "training: {epochs: 4}",
            "endpoints: {macro_f1: {margin: -0.01}}",
            r":6: .*greater than or equal to 0",
        ),
        ("training: {epochs: 4}", "endpoints: {macro_f1: {margin: 0, veto: 1}}", r":6: .*either"),
        ("training: {epochs: 4}", "endpoints: {macro_f2: {margin: 0}}", r":6: .*Did you mean 'macro_f1'\?"),
        ("training: {epochs: 4}", "endpoints: {ood_auroc: {veto: 3}}", r":6: .*percentage point"),
        ("training: {epochs: 4}", "confidence: 90", r":6: .*such as 0.90"),
        ("    probes: {far: far.csv}", "endpoints: {ood_auroc: {veto: 0.1}}", r":5: .*needs a probe"),
        ("seeds: ", "seeds:\xa0", r"no-break"),
        ("  Slim", "\tSlim", r":9: .*not tabs"),
        ("  d:", "  ../x:", r":3: .*a name becomes a folder"),
        ("  Slim:", "  \xe9: {model: simple}\n  e\u0301:", r":10: .*would share a folder"),
        ("far.csv}", "far.csv}\n    external: {Far: x.csv}", r"'Far' and 'far' would share"),
        ("d.csv", '"d.csv', r":4: .*cut off"),
        ("d.csv", r'"C:\Users\d.csv"', r":4: .*single quotes"),
        ("d.csv", r'"D:\01\d.csv"', r":4: .*single quotes"),
        ("d.csv", r'"D:\01.csv"', r":4: .*single quotes"),
        ("simple, width: 256", "predictions, files: p_{seed}.csv", r":9: .*braces in quotes"),
        ("simple, width: 256", "a.py:b, x: &x [*x]", r":9: .*inside itself"),
        ("{epochs: 4}", "&t {<<: *t}", r":6: .*inside itself"),
        ("simple, width: 256", "a.py:b, x: !env HOME", r":9: .*tag !env"),
        ("simple, width: 256", "a.py:b, tune: {x: [.nan]}", r":9: .*not a number"),
        (
            "simple, width: 256",
            "random_forest, max_features: x",
            r"^.*:9: .*max_features should be .* or .*$",
        ),
        ("256", "!!bool x", r":9: .*no valid bool"),
        ("reference: Full", "name: 2024-13-45", r":10: .*in quotes"),
        ("reference: Full", "reference: 1", r":10: .*in quotes"),
        ("{epochs: 4}", "", r":6: .*remove it"),
        ("training: {epochs: 4}", "analyses: [{deferral: {}}]", r":6: .*without dashes"),
    ],
)
def test_a_mistake_is_named_with_its_line(resolved, old, new, message):
    with pytest.raises(InputError, match=message):
        resolved(VALID.replace(old, new))


def test_all_mistakes_are_listed_at_once(resolved):
    with pytest.raises(InputError, match=r"(?s):1: .*:6: .*:9: "):
        resolved(VALID.replace("width", "w").replace("epochs", "e").replace("seeds: 3", "seeds: 0"))


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(15))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "- a list",
        "a: " + "[" * 5000,
        BOMB,
        "a: &a [*a]",
        "#" * 300_000,
        b"name: caf\xe9",
        "a: !!python/name:os.x",
        bytes(range(256)),
        "%YAML 1.3\n---\n" + VALID,
        BOMB + "x: *a15\nx: 1",
        f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 1000}]",
        "".join(f"k{number}: 1\n" for number in range(500)),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_what_is_no_protocol_is_refused_in_few_lines(resolved, text):
    with pytest.raises(InputError, match=r"p\.yaml") as refusal:
        resolved(text)
    assert len(str(refusal.value).splitlines()) <= 21


def test_a_protocol_that_is_cut_off_anywhere_is_refused_with_a_line(resolved):
    for length in range(len(VALID.strip())):
        with pytest.raises(InputError, match=r"p\.yaml:\d+: "):
            resolved(VALID[:length])


def test_own_keys_outrank_merged_ones_and_the_first_merge_the_second(resolved):
    merged = "  A: &a {model: simple, width: 64}\n  B: &b {model: full, loss: edl}\n"
    merged += "  C: {width: 8, <<: [*a, *b]}\n"
    candidate = resolved(VALID.replace("reference:", merged + "reference:")).candidates["C"]
    assert (candidate.model, candidate.settings["width"], candidate.settings["loss"]) == ("simple", 8, "edl")


def test_comments_order_roots_and_stated_defaults_are_not_changes(resolved):
    locked = resolved(VALID)
    text = "# ours\nreference: Full\n" + VALID.replace("reference: Full", "confidence: 0.90").replace(
        "3", "[2, 0, 1]"
    )
    same = resolved(text.replace("d.csv", "d.csv\n    root: /data").replace("\n", "\r\n").encode("utf-8-sig"))
    assert same == locked


def test_each_change_is_listed_once(resolved):
    locked = resolved(VALID)
    text = VALID.replace("epochs: 4", "epochs: 5").replace("256", "128").replace("seeds: 3", "seeds: 4")
    with pytest.raises(InputError) as refusal:
        require_unchanged(Path("p.yaml"), Path("out"), locked, resolved(text + "confidence: 0.8"))
    assert [line.strip() for line in str(refusal.value).splitlines()[1:-1]] == [
        "seeds: [0, 1, 2] -> [0, 1, 2, 3]",
        "training.epochs: 4 -> 5",
        "candidates.Slim.width: 256 -> 128",
        "confidence: 0.9 -> 0.8",
    ]


def test_a_whole_number_is_not_its_float(resolved):
    count, share = (resolved(VALID.replace("simple, width: 256", f"a.py:b, n: {n}")) for n in ("1", "1.0"))
    with pytest.raises(InputError, match=r"Slim\.n: 1 -> 1\.0"):
        require_unchanged(Path("p.yaml"), Path("out"), count, share)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("seeds: {looks: [10, 5]}", r":1: seeds.looks: give rising numbers"),
        ("seeds: {look: [5, 10]}", r":1: unknown setting 'look'. Did you mean 'looks'"),
        ("seeds: 3\ntune: {over: {head_lr: {low: 0.1, high: 1}}}", r":2: .*need a number of fits"),
        ("seeds: 3\ntune: {over: {width: [1, 2]}}", r":2: 'width' is no training setting"),
        ("seeds: 3\ntune: {over: {batch_size: [1, 2]}}", r":2: .*batch_size should be greater"),
    ],
)
def test_a_mistake_in_the_design_is_named(resolved, new, message):
    with pytest.raises(InputError, match=message):
        resolved(VALID.replace("seeds: 3", new))


def test_a_model_setting_newer_than_the_lock_is_no_change(resolved):
    locked = resolved(VALID)
    del locked.candidates["Full"].settings["gate"]["probe_cap"]
    require_unchanged(Path("p.yaml"), Path("out"), locked, resolved(VALID))
    with pytest.raises(InputError, match=r"probe_cap: 0\.95 -> 0\.9\n"):
        changed = resolved(VALID.replace("loss: edl", "loss: edl, gate: {probe_cap: 0.9}"))
        require_unchanged(Path("p.yaml"), Path("out"), locked, changed)


def test_an_endpoint_is_not_lost_to_a_probes_spelling(resolved):
    text = VALID.replace("{far: far.csv}", "{far: f.csv}\n  e: {manifest: e.csv, probes: {Far: f.csv}}")
    with pytest.raises(InputError, match="dataset 'e' spells it 'ood_auroc:Far'"):
        resolved(text + "endpoints: {macro_f1: {margin: 0.01}, 'ood_auroc:far': {veto: 0.03}}")


def test_a_weights_file_counts_by_content_not_by_place(resolved, tmp_path):
    for name, content in {"a": b"1", "b": b"1", "c": b"2"}.items():
        (tmp_path / f"{name}.safetensors").write_bytes(content)
    a, b, c = (resolved(VALID.replace("width: 256", f"weights: {name}.safetensors")) for name in "abc")
    assert a == b != c


def test_the_shipped_ultrasound_protocol_is_the_papers(resolved):
    protocol = resolved((Path(__file__).parents[2] / "protocols" / "ultrasound.yaml").read_text())
    trials = {
        name: sum(
            len(protocol.candidates[c].seeds)
            for c in dataset.candidates
            if not protocol.candidates[c].context
        )
        for name, dataset in protocol.datasets.items()
    }
    assert trials == {"d2": 60, "d1": 30}
    assert protocol.training == type(protocol.training)()


def test_a_name_that_windows_reserves_is_refused_only_there(monkeypatch):
    names = TypeAdapter(Name)
    monkeypatch.setattr(sys, "platform", "linux")
    assert names.validate_python("Aux") == "Aux"
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(ValueError, match="Windows reserves"):
        names.validate_python("Aux")
