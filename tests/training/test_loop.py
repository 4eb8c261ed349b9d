import numpy as np
import pytest
import torch
from torch import nn

from audit.protocol.resolved import Training
from audit.training import loop
from audit.training.contract import Model
from audit.training.lanes import open_lane
from candidates.losses import CrossEntropy, Evidential


def tiny(objective=None, width=8):
    torch.manual_seed(0)
    layers = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, width), nn.Dropout(0.2), nn.Linear(width, 3)
    return Model(nn.Sequential(*layers), objective or CrossEntropy())


@pytest.fixture
def fit(make_images):
    def fit(model, seed=0, on_epoch=lambda epoch: None, **settings):
        training = Training(image_size=32, **settings)
        return loop.fit(
            model, make_images(40), make_images(21, seed=1), training, seed, open_lane("cpu"), on_epoch
        )

    return fit


def test_it_learns(fit):
    history = fit(tiny(), epochs=10, head_lr=0.05).history
    assert history[-1]["val_macro_f1"] == 1
    assert history[-1]["train_loss"] < history[0]["train_loss"] / 5


def test_only_a_real_improvement_replaces_the_checkpoint_and_renews_patience(fit, make_images, monkeypatch):
    scores = iter([0.5, 0.4, 0.6, 0.60009, 0.2, 0.60005, 0.9])
    monkeypatch.setattr(loop, "macro_f1", lambda *_: next(scores))
    model, weights = tiny(Evidential(kl_epochs=10)), {}
    fitted = fit(
        model, on_epoch=lambda epoch: weights.update({epoch: model.network[2].weight.clone()}), patience=3
    )
    assert (fitted.selected_epoch, len(fitted.history)) == (3, 6)
    assert torch.equal(model.network[2].weight, weights[3])
    assert not torch.equal(weights[3], weights[6])
    torch.testing.assert_close(fitted.on_val, fitted.engine.predict(make_images(21, seed=1).pixels, 16))
    assert model.objective.kl_weight.value.item() == pytest.approx(0.3)


def test_two_architectures_see_the_same_batches_under_one_seed(fit):
    def seen(width, seed):
        model, batches = tiny(width=width), []
        model.network.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0].clone()))
        fit(model, seed, epochs=2)
        return torch.cat(batches)

    assert torch.equal(seen(4, seed=1), seen(32, seed=1))
    assert not torch.equal(seen(4, seed=1), seen(4, seed=2))


def test_dropout_ignores_what_ran_before(fit):
    first, second = tiny(), tiny()
    history = fit(first, epochs=2).history
    torch.rand(100)
    assert fit(second, epochs=2).history == history


def test_divergence_fails_the_trial(fit):
    with pytest.raises(loop.DivergedError, match="epoch 1"):
        fit(tiny(), head_lr=1e30)


def test_the_gates_fixed_reference_is_the_70th_percentile_on_val(fit, make_model, make_images):
    model = make_model("full")
    fitted = fit(model, epochs=1)
    uncertainty = fitted.engine.predict(make_images(21, seed=1).pixels, 5)["probe_uncertainty"]
    stored = fitted.engine.learner.snapshot()["network.gate.fixed_reference"]
    assert stored.item() == pytest.approx(np.percentile(uncertainty, 70), rel=1e-5)
