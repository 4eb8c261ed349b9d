import sys
import uuid

import pytest

import audit
from audit import InputError
from audit.protocol.models import MODELS, complete_settings, settings_class
from audit.protocol.resolved import Candidate, Training
from audit.running.rehearsal import rehearse
from audit.training.conformance import conformance
from audit.training.contract import UnusableError
from audit.training.own import OwnFiles

SOURCE = """\
import random
import torch
from torch import nn

SHARED = nn.Linear(3, 3)


class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.head = nn.Linear(3, num_classes)
        {setup}

    def forward(self, images):
        x = self.head(images.mean((2, 3)))
        return {result}
"""
NEEDED = {"timm": {"name": "test_resnet"}}


def candidate(model, settings, kind="network"):
    training = Training(image_size=32)
    return Candidate(
        model=model, kind=kind, source="", settings=settings, training=training, seeds=[], context=False
    )


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))

    def check(setup="", result="x"):
        path = tmp_path / f"net_{uuid.uuid4().hex}.py"
        path.write_text(SOURCE.format(setup=setup, result=result))
        return conformance(candidate(f"{path.name}:Net", {}), 3, None, OwnFiles({"model": path}))

    return check


@pytest.mark.parametrize("model", MODELS)
def test_every_built_in_keeps_the_contract(model):
    start = {"weights": "random"} if "weights" in settings_class(model).model_fields else {}
    settings = complete_settings(model, start | NEEDED.get(model, {}))
    checked = conformance(candidate(model, settings, MODELS[model].kind), 3, None, OwnFiles())
    assert (checked.kind, checked.notes, checked.eager) == (MODELS[model].kind, [], "")


@pytest.mark.parametrize(
    ("setup", "result", "message"),
    [
        ("", "x.softmax(1)", "gives probabilities"),
        ("", "x[:, :2]", r"shape \(4, 2\)"),
        ("", "x.squeeze()", r"for 1 images"),
        ("", "x, x", "returned tuple"),
        ("", "x / 0", "not finite"),
        ("", "x.detach()", "no gradient"),
        ("self.requires_grad_(False)", "x", "no parameters"),
        ("self.shared = SHARED", "self.shared(x)", "same layers"),
        ("self.more = [nn.Linear(3, 3)]", "self.more[0](x)", "nn.ModuleList"),
    ],
)
def test_a_breach_is_named(check, setup, result, message):
    with pytest.raises(UnusableError, match=message):
        check(setup, result)


@pytest.mark.parametrize(
    ("setup", "result", "note"),
    [
        ("self.idle = nn.Linear(2, 2)", "x", "No gradient reaches 2"),
        ("torch.manual_seed(0); self.head.reset_parameters()", "x", "Every seed starts from the same"),
        ("", "x + torch.randn_like(x)", "random numbers when it predicts"),
    ],
)
def test_what_is_perhaps_not_meant_is_noted(check, setup, result, note):
    assert [note in line for line in check(setup, result).notes] == [True]


@pytest.mark.parametrize(
    ("setup", "result", "reason"),
    [
        ("", "x.log_softmax(1)", ""),
        ("", "x * (1 + self.training * random.random())", "each step changes `random`, in Python"),
        (
            "self.calls = 0",
            "setattr(self, 'calls', self.calls + 1) or x",
            "each step changes network.calls, in Python",
        ),
    ],
)
def test_a_step_that_a_replay_would_freeze_stays_eager(check, setup, result, reason):
    assert check(setup, result).eager == reason


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("small_cnn", {}, False),
        ("small_cnn", {"loss": "edl"}, True),
        ("mc_dropout", {}, True),
        ("logistic", {}, False),
        ("tree_ensemble", {}, True),
    ],
)
def test_a_rehearsal_finds_whether_a_model_has_an_uncertainty(model, settings, expected):
    stated = candidate(model, complete_settings(model, settings), MODELS[model].kind)
    assert rehearse(stated, 3, OwnFiles(), whole=False).has_uncertainty == expected


def forest(num_classes, trees):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(trees)


def test_the_public_function_takes_a_function_or_its_name():
    checked = audit.check_candidate(forest, trees=3)
    assert (checked.kind, checked.notes) == ("estimator", [])
    with pytest.raises(InputError, match=r"has no function 'forrest'\. Did you mean 'forest'"):
        audit.check_candidate(f"{__file__}:forrest")
