"""What a network must do for its trials to be comparable with those of any other."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from audit.protocol.resolved import Candidate
from audit.training.building import build_model
from audit.training.capturable import NotCapturableError, require_replayable
from audit.training.contract import Output, UnusableError
from audit.training.cost import count_cost
from audit.training.own import OwnFiles
from audit.training.step import Learner

IMAGES = 4
CPU = torch.device("cpu")


def check_network(
    candidate: Candidate, num_classes: int, weights: Path | None, files: OwnFiles
) -> tuple[list[str], str]:
    """Notes, and why a GPU could not replay its step. Raises on a breach."""

    def learner(seed: int) -> Learner:
        model = build_model(candidate, num_classes, seed, weights, files)
        return Learner(model, candidate.training, np.ones(num_classes, np.int64), CPU, torch.float32)

    size, generator = candidate.training.image_size, torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (IMAGES, size, size, 3), generator=generator, dtype=torch.uint8)
    batch = pixels, torch.arange(IMAGES) % num_classes, torch.eye(2).repeat(IMAGES, 1, 1)
    first, other = learner(0), learner(1)
    if first.network is other.network or set(first.network.parameters()) & set(other.network.parameters()):
        raise UnusableError("two calls gave the same layers, which seeds would then share. Build new ones.")
    _require_logits(first, pixels, num_classes)
    notes = list(_on_seeding(*(_weights(each) for each in (first, learner(0), other))))
    notes += _on_gradients(first, *batch[:2])

    first.set_epoch(candidate.training.epochs)
    eager = ""
    try:
        with require_replayable(first.modules, "cpu"):
            first.step(*batch)
    except NotCapturableError as error:
        eager = str(error)
        first.optimiser.reset()
        first.step(*batch)
    logits = first.predict(pixels)["logits"]
    other.restore(first.snapshot())
    if not _close(first.predict(pixels)["logits"], logits):
        notes.append("It draws random numbers when it predicts.")
    elif not _close(other.predict(pixels)["logits"], logits):
        raise UnusableError(
            "its state_dict does not hold all that it predicts with, so a checkpoint would be incomplete. "
            "Keep layers in nn.ModuleList or nn.ModuleDict, and other tensors in buffers."
        )
    return notes, eager


def measure(
    candidate: Candidate, num_classes: int, weights: Path | None, files: OwnFiles
) -> tuple[dict[str, int], bool]:
    """The network's cost, and whether it has an uncertainty of its own."""
    model, size = build_model(candidate, num_classes, 0, weights, files), candidate.training.image_size
    cost = count_cost(model.network, size)
    learner = Learner(model, candidate.training, np.ones(num_classes, np.int64), CPU, torch.float32)
    return cost, "uncertainty" in learner.predict(torch.zeros(2, size, size, 3, dtype=torch.uint8))


def _require_logits(learner: Learner, pixels: Tensor, num_classes: int) -> None:
    for count in (len(pixels), 1):
        logits = learner.predict(pixels[:count])["logits"]
        if logits.shape != (count, num_classes) or not logits.is_floating_point():
            raise UnusableError(
                f"for {count} images it gave {logits.dtype} of shape {tuple(logits.shape)}, not logits of "
                f"shape ({count}, {num_classes})."
            )
        if not logits.isfinite().all():
            raise UnusableError("its logits are not finite before any training.")
    if (logits >= 0).all() and abs(logits.sum().item() - 1) < 1e-5:
        raise UnusableError(
            "it gives probabilities. Leave out the softmax: the loss and the metrics apply it."
        )


def _on_seeding(first: Tensor, again: Tensor, other: Tensor) -> Iterator[str]:
    if not torch.equal(first, again):
        yield "Two builds with one seed start from different weights, so its trials cannot be reproduced."
    elif torch.equal(first, other):
        yield "Every seed starts from the same weights, so the intervals leave out that source of noise."


def _on_gradients(learner: Learner, pixels: Tensor, labels: Tensor) -> list[str]:
    learner.set_epoch(learner.optimiser.training.epochs)
    output = learner.network.train()(learner.preprocess(pixels))
    output = output if isinstance(output, Output) else Output(output)
    heads = [output.logits, *(logits for _, logits in output.auxiliary)]
    losses = [learner.objective(each, labels, torch.ones(len(labels))) for each in heads]
    loss = torch.stack(losses).sum() + output.penalty
    if not (loss.requires_grad and loss.isfinite()):
        raise UnusableError("the loss is not finite, or no gradient leads from it to the network.")
    named = {name: value for name, value in learner.network.named_parameters() if value.requires_grad}
    gradients = torch.autograd.grad(loss, list(named.values()), allow_unused=True)
    idle = [name for name, gradient in zip(named, gradients, strict=True) if gradient is None]
    return [f"No gradient reaches {len(idle)} of its tensors, such as {idle[0]}."] if idle else []


def _weights(learner: Learner) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in learner.network.parameters()])


def _close(ours: Tensor, theirs: Tensor) -> bool:
    return torch.allclose(ours, theirs, rtol=1e-4, atol=1e-5, equal_nan=True)
