import copy

import numpy as np
import pytest
import torch
from torch import nn

from audit.protocol.resolved import Training
from audit.training.batches import Preprocess, example_batches
from audit.training.contract import Model, UnusableError
from audit.training.kernels import FastKernels
from audit.training.optimiser import parameter_groups
from audit.training.step import Learner, class_weights
from candidates.losses import CrossEntropy

CPU = torch.device("cpu")
TRAINING = Training(image_size=32, batch_size=4)
COUNTS = np.array([5, 50, 500])


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        backbone = nn.Sequential(nn.Conv2d(3, 20, 3), nn.Conv2d(20, 6, 1))
        self.backbone, self.router, self.classifier = backbone, nn.Linear(6, 6), nn.Linear(6, 3)

    def forward(self, images):
        return self.classifier(8 * self.router(self.backbone(images).mean((2, 3))))


def test_class_weights_are_inverse_effective_numbers():
    effective = np.array([sum(0.999**index for index in range(count)) for count in COUNTS])
    np.testing.assert_allclose(class_weights(COUNTS, 0.999), (1 / effective) / (1 / effective).mean())
    assert class_weights(COUNTS, 0).tolist() == [1, 1, 1]


def test_steps_equal_the_recipe_written_in_plain_pytorch(make_images):
    torch.manual_seed(0)
    training = TRAINING.model_copy(update={"epochs": 6, "weight_decay": 0.5})
    plain = Routed()
    learner = Learner(Model(copy.deepcopy(plain), CrossEntropy()), training, COUNTS, CPU, torch.float32)
    rates = {plain.backbone: 1e-4, plain.classifier: 3e-4, plain.router: 5e-5}
    optimisers = [
        torch.optim.AdamW(part.parameters(), rate, weight_decay=0.5) for part, rate in rates.items()
    ]
    schedules = [
        torch.optim.lr_scheduler.CosineAnnealingLR(each, 6, each.defaults["lr"] / 10) for each in optimisers
    ]
    weights, norms = torch.tensor(class_weights(COUNTS, 0.999)).float(), []
    for epoch in range(1, 7):
        learner.set_epoch(epoch)
        plain.router.requires_grad_(epoch > 2)
        for seed in range(5):
            (batch,) = example_batches(make_images(8, seed=seed), training, CPU)
            logits = plain(Preprocess(32)(batch.pixels, batch.transforms))
            loss = nn.functional.cross_entropy(logits, batch.labels, weights, reduction="sum") / 4
            plain.zero_grad()
            loss.backward()
            norms.append(nn.utils.clip_grad_norm_(plain.parameters(), 1.0))
            for optimiser in optimisers:
                optimiser.step()
            assert learner.step(*batch)["loss"].item() == pytest.approx(loss.item(), rel=1e-4)
        for schedule in schedules:
            schedule.step()
        torch.testing.assert_close(learner.network.state_dict(), plain.state_dict(), rtol=0, atol=1e-6)
    assert max(norms) > 1


def test_each_parameter_is_in_exactly_one_group(make_model):
    network = make_model("full").network
    sizes = {name: sum(map(torch.numel, group)) for name, group in parameter_groups(network).items()}
    assert (sizes["backbone"], sizes["router"]) == (927_008, 576 * 4 + 4)
    assert sum(sizes.values()) == sum(map(torch.numel, network.parameters()))
    network.tied = network.router.evidence
    with pytest.raises(UnusableError, match=r"exactly one.*router.evidence.weight"):
        parameter_groups(network)


def test_the_loss_adds_the_probe_and_the_load_balance(make_model, make_images):
    learner = Learner(make_model("full", loss="edl"), TRAINING, COUNTS, CPU, torch.float32)
    learner.set_epoch(10)
    (batch,) = example_batches(make_images(8), TRAINING, CPU)
    with FastKernels():
        output = copy.deepcopy(learner.network)(learner.preprocess(batch.pixels, batch.transforms))
    main, probe = (
        learner.objective(logits, batch.labels, learner.class_weights[batch.labels])
        for logits in (output.logits, output.auxiliary[0][1])
    )
    assert output.penalty > 0
    assert learner.step(*batch)["loss"].item() == pytest.approx((main + 0.05 * probe + output.penalty).item())


def test_mixed_precision_gives_nearly_the_gradients_of_float32(make_images):
    (batch,) = example_batches(make_images(8), TRAINING, CPU)
    moments = []
    for precision in (torch.float32, torch.bfloat16):
        torch.manual_seed(0)
        learner = Learner(Model(Routed(), CrossEntropy()), TRAINING, COUNTS, CPU, precision)
        learner.set_epoch(3)
        learner.step(*batch)
        moments.append(
            [learner.optimiser.adamw.state[each]["exp_avg"] for each in learner.network.parameters()]
        )
    for exact, mixed in zip(*moments, strict=True):
        assert 0 < (mixed - exact).norm() < 0.05 * exact.norm()
