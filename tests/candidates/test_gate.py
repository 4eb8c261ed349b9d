import numpy as np
import pytest
import torch
from scipy.special import expit

from audit.training.contract import Ramp
from candidates.gate import Gate, quantile
from candidates.settings import GateSettings


def gate_at(epoch, **settings):
    gate = Gate(GateSettings(**settings))
    for ramp in gate.children():
        ramp.set_epoch(epoch)
    return gate


@pytest.mark.parametrize(
    ("name", "by_epoch"),
    [
        ("active", {1: 0, 5: 0, 6: 1, 30: 1}),
        ("threshold", {5: 0.30, 9: 0.375, 13: 0.45, 30: 0.45}),
        ("temperature", {5: 0.30, 9: 0.25, 13: 0.20}),
        ("early_floor", {5: 0.10, 8: 0.05, 11: 0}),
        ("modulation", {6: 0, 7: 1 / 3, 9: 1}),
        ("floor", {5: 0.08, 10: 0.055, 15: 0.03}),
        ("gradient_floor", {5: 0.05, 10: 0.035, 15: 0.02}),
    ],
)
def test_schedules_are_those_of_section_3_4(name, by_epoch):
    assert {epoch: getattr(gate_at(epoch), name).value.item() for epoch in by_epoch} == pytest.approx(
        by_epoch
    )


def test_load_balancing_and_the_kl_weight_rise_as_section_3_5_says(make_model):
    network, objective = make_model("full", loss="edl")
    ramps = network.router.balance_weight, objective.kl_weight
    for epoch, expected in {1: (0, 0.1), 5: (0, 0.5), 6: (1e-4, 0.6), 10: (5e-4, 1), 11: (5e-4, 1)}.items():
        for ramp in ramps:
            assert isinstance(ramp, Ramp)
            ramp.set_epoch(epoch)
        assert [ramp.value.item() for ramp in ramps] == pytest.approx(expected)


@pytest.mark.parametrize("epoch", [6, 7, 8, 12, 20])
def test_the_gate_follows_equations_7_to_9(epoch):
    c, probe, router = np.random.default_rng(epoch).uniform([[0.25], [0], [0]], 1, (3, 16))
    gate = gate_at(epoch, beta_confidence=2.0, beta_probe=3.0, beta_router=4.0)
    now = {name: ramp.value.item() for name, ramp in gate.named_children()}
    reference = min(np.percentile(probe, 70), 0.95)
    f1 = np.maximum(expit((c - now["threshold"]) / now["temperature"]), now["early_floor"])
    f2 = np.exp(-now["modulation"] * 2 * (1 - c))
    f3 = np.exp(-now["modulation"] * 3 * np.maximum(probe - reference, 0) / (1 - reference))
    f4 = np.exp(-now["modulation"] * 4 * np.maximum(router - 0.6, 0) / 0.4)
    found = gate(*map(torch.tensor, (c, probe, router)))
    np.testing.assert_allclose(found, np.maximum(f1 * f2 * f3 * f4, now["floor"]), rtol=1e-6)


def test_the_gate_is_1_during_warm_up():
    assert gate_at(5)(*torch.rand(3, 8)).tolist() == [1] * 8


@pytest.mark.parametrize("uncertainty", [0.1, 0.99])
def test_f3_is_1_for_a_single_image(uncertainty):
    inputs = torch.tensor([[0.5], [uncertainty], [0.7]])
    assert gate_at(20)(*inputs) == gate_at(20, beta_probe=0.0)(*inputs)


def test_the_gradient_floor_changes_the_backward_pass_only():
    # Before the floors the gate is 0.5, 0.2 and 0.05: above both, between them, and below both.
    settings = {"floor": [0.3, 0.3], "threshold": [0.9, 0.9], "beta_confidence": 0.0}
    inputs = torch.zeros(3, 3)
    inputs[0] = 0.9 + 0.2 * torch.tensor([0.5, 0.2, 0.05]).logit()
    inputs.requires_grad_()
    gate = gate_at(20, gradient_floor=[0.1, 0.1], **settings)(*inputs)
    gate.sum().backward()
    assert gate.tolist() == pytest.approx([0.5, 0.3, 0.3])
    assert inputs.grad[0].tolist() == pytest.approx([0.5 * 0.5 / 0.2, 0.2 * 0.8 / 0.2, 0])
    assert not inputs.grad[1:].any()


@pytest.mark.parametrize("count", [1, 2, 11, 16])
@pytest.mark.parametrize("share", [0, 0.7, 1])
def test_quantile_equals_torchs(count, share):
    values = torch.rand(count, generator=torch.Generator().manual_seed(count))
    torch.testing.assert_close(quantile(values, share), values.quantile(share))
