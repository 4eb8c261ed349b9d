import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional as TF

from audit.protocol.resolved import Training
from audit.training.batches import Labelled, Preprocess, example_batches, training_batches
from audit.training.streams import Draws, draw_epoch

CPU = torch.device("cpu")


@pytest.mark.parametrize(("flip", "degrees"), [(False, 0), (True, 0), (False, 9.5), (True, -6.3)])
def test_augmentation_equals_torchvisions_on_pil_images(flip, degrees):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), dtype=np.uint8)
    draws = Draws(np.zeros(2, np.int64), np.full(2, flip), np.full(2, float(degrees)))
    (batch,) = training_batches(Labelled(torch.from_numpy(pixels), np.zeros(1, np.int64)), draws, 2, CPU)
    image = Image.fromarray(pixels[0])
    turned = TF.rotate(TF.hflip(image) if flip else image, degrees)
    expected = TF.normalize(TF.to_tensor(turned), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    differs = (Preprocess(64)(batch.pixels, batch.transforms)[0] - expected).abs() > 1e-5
    # PIL rounds in fixed point, so a position on the border of two pixels may go the other way.
    assert differs.float().mean() <= (0.002 if degrees else 0)


def test_the_sampler_balances_classes_and_draws_as_the_recipe_says():
    labels = np.repeat([0, 1, 2], [9000, 900, 100])
    draws = draw_epoch(labels, Training(), seed=0, epoch=1)
    assert np.bincount(labels[draws.rows]) / 10_000 == pytest.approx([1 / 3] * 3, abs=0.02)
    assert draws.flips.mean() == pytest.approx(0.5, abs=0.02)
    assert np.quantile(draws.degrees, [0, 0.25, 1]) == pytest.approx([-10, -5, 10], abs=0.3)
    assert sorted(draw_epoch(labels, Training(sampler="shuffle"), 0, 1).rows) == list(range(10_000))


def test_draws_depend_on_seed_and_epoch_alone():
    labels = np.arange(50) % 2
    rows = draw_epoch(labels, Training(), 1, 2).rows.tolist()
    assert (
        rows == draw_epoch(labels, Training(batch_size=4, epochs=3, rotation_degrees=0), 1, 2).rows.tolist()
    )
    for seed, epoch in [(1, 1), (2, 2), (2, 1)]:
        assert rows != draw_epoch(labels, Training(), seed, epoch).rows.tolist()


@pytest.mark.parametrize(("count", "sizes"), [(32, [16, 16]), (37, [16, 16, 5]), (33, [16, 16]), (9, [9])])
def test_the_short_last_batch_is_kept_unless_it_is_one_image(make_images, count, sizes):
    data = make_images(count)
    draws = draw_epoch(data.labels, Training(), 0, 1)
    batches = list(training_batches(data, draws, 16, CPU))
    assert [len(batch.labels) for batch in batches] == sizes
    assert [len(batch.labels) for batch in example_batches(data, Training(), CPU)] == list(
        dict.fromkeys(sizes)
    )
    for batch in batches:
        assert torch.equal(batch.pixels.float().mean((1, 2)).argmax(1), batch.labels)
