import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from audit.errors import InputError
from audit.protocol.json_schema import schema_text
from audit.protocol.reading import read_protocol

SHIPPED = sorted((Path(__file__).parents[2] / "protocols").glob("*.yaml"))
START = {
    "seeds": "3",
    "datasets": "{d: {manifest: d.csv}}",
    "candidates": "{A: &a {model: simple}, B: {model: full}}",
    "reference": "A",
}


@pytest.fixture(scope="module")
def editor():
    schema = json.loads(schema_text())
    Draft7Validator.check_schema(schema)
    return lambda text: [
        error.message for error in Draft7Validator(schema).iter_errors(YAML(typ="safe", pure=True).load(text))
    ]


@pytest.fixture
def written(tmp_path):
    """A protocol with one line replaced or added. `B` is the second candidate."""

    def written(line):
        key, value = line.split(": ", 1)
        change = {"candidates": f"{{A: &a {{model: simple}}, B: {value}}}"} if key == "B" else {key: value}
        (tmp_path / "p.yaml").write_text(
            "".join(f"{key}: {each}\n" for key, each in (START | change).items())
        )
        return tmp_path / "p.yaml"

    return written


def test_each_definition_is_used_and_each_reference_resolves():
    text = schema_text()
    assert set(re.findall(r'"#/definitions/(.*?)"', text)) == set(json.loads(text)["definitions"])


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_shipped_protocols_validate(editor, path):
    assert editor(path.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    "line",
    [
        "seeds: [4, 7]",
        "seeds: {looks: [5, 10], spending: Pocock}",
        "datasets: {d: {manifest: d.csv, positive: 1, probes: {p: p.csv, q: {manifest: q.csv, root: x}}}}",
        "training: {head_lr: 1e-4, checkpoint: last}",
        "B: {<<: *a, width: 64}",
        "B: {model: Full, loss: EDL, gate: {floor: [0.1, 0]}, tune: {gate.warmup_epochs: [1, 2]}}",
        "B: {model: simple, loss: mine.py:focal, training: {epochs: 2}}",
        "B: {model: nets/mine.py:build, depth: 3, anything: [no, {a: b}]}",
        "B: {model: predictions, files: 'p_{seed}.csv'}",
        "B: {model: tree_ensemble, lightgbm: {grid: {num_leaves: [7, 31]}}}",
        "tune: {budget: 3, over: {head_lr: {low: 1e-4, high: 1e-2, log: true}}}",
        "analyses: [overview, deferral]",
        "analyses: {overview: , subgroups: {by: [Age, 2020]}}",
        "analyses: {subgroups: {by: Age}}",
        "analyses: {subgroups: {by: {Age: [40, 60], Sex: }}}",
        "analyses: {transfer: {targets: {t: {manifest: t.csv, classes: {a: 1}}}}}",
    ],
)
def test_what_the_reader_takes_validates(editor, written, line):
    assert editor(read_protocol(written(line)).document.path.read_text()) == []


@pytest.mark.parametrize(
    "line",
    [
        "seed: 3",
        "seeds: 1",
        "seeds: [1, 1]",
        "seeds: [1, -1]",
        "seeds: {look: [5, 10]}",
        "confidence: 90",
        "interval: samples",
        "datasets: {d: {manifest: d.csv, probes: {p: 3}}}",
        "datasets: {d: {manifest: d.csv, probes: {p: {manifest: p.csv, rot: x}}}}",
        "training: {epoch: 3}",
        "training: {mixed_precision: no}",
        "endpoints: {macro_f1: {margin: -0.01}}",
        "endpoints: {macro_f1: {margin: 0, veto: 0}}",
        "B: {width: 64}",
        "B: {model: ful}",
        "B: {model: simple, widht: 64}",
        "B: {<<: *a, gate: {}}",
        "B: {model: Simple, width: wide}",
        "B: {model: simple, loss: eld}",
        "B: {model: multiview, loss: mine.py:focal}",
        "B: {model: mine.py:build, loss: eld}",
        "B: {model: mine.py:build, context: 1}",
        "B: {model: full, gate: {flor: [0, 0]}}",
        "B: {model: simple, tune: {widht: [8]}}",
        "B: {model: timm}",
        "B: {model: lightgbm, loss: ce}",
        "B: {model: ensemble, members: [A]}",
        "tune: {over: {headlr: [0.1]}}",
        "analyses: [overveiw]",
        "analyses: [transfer]",
        "analyses: {overveiw: }",
        "analyses: {deferral: {treshold: 0.1}}",
    ],
)
def test_what_the_reader_refuses_is_flagged(editor, written, line):
    assert editor(written(line).read_text())
    with pytest.raises(InputError):
        read_protocol(written(line))


@pytest.mark.parametrize(
    ("name", "known"),
    [("ts_ood_auroc", True), ("ood_auroc:far", True), ("recall:a b", True), ("recall", False), ("f2", False)],
)
def test_endpoints_are_the_catalogues(editor, written, name, known):
    assert bool(editor(written(f"endpoints: {{'{name}': {{margin: 0}}}}").read_text())) != known
