import numpy as np
import pandas as pd
import pytest
from PIL import Image

from audit.commands.split import split
from audit.leakage.shortcuts import FOLDS, _predictability


@pytest.mark.parametrize(
    ("size", "suffix", "expected"),
    [
        (lambda n: (10 + n % 7, 10), lambda n: "png", None),
        (lambda n: (10 + n + 100 * (n % 2), 10), lambda n: "png", "image's size (100%) alone"),
        (lambda n: (10, 10), lambda n: ["png", "bmp"][n % 2], "image's format (100%) alone"),
    ],
)
def test_size_or_format_alone(tmp_path, size, suffix, expected):
    for number in range(80):
        path = tmp_path / "d" / "ab"[number % 2] / f"{number}.{suffix(number)}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(number).integers(0, 256, size(number), np.uint8)).save(path)
    warnings = split(tmp_path / "d", tmp_path / "m.csv", near_copies=False).warnings
    assert [expected in warning for warning in warnings] == [True] * bool(expected)


def test_only_the_columns_that_give_the_label_away_are_named(tmp_path):
    generator = np.random.default_rng(0)
    ill = generator.random(400) < 0.15
    table = pd.DataFrame(
        {
            "marker": generator.normal(size=400) + 2 * ill,
            "ward": generator.choice([f"w{ward}" for ward in range(60)], 400),
            "treatment": np.where(ill, generator.choice(["surgery", "chemo"], 400), "watch"),
            "stage": np.where(ill, generator.integers(1, 5, 400), np.nan),
            "cost": generator.random(400) + 5 * ill,
            "label": ill,
        }
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    (warning,) = split(tmp_path / "t.csv", tmp_path / "m.csv").warnings
    assert {name for name in table if f"'{name}'" in warning} == {"treatment", "stage", "cost"}


def test_a_trait_of_the_patient_is_not_taken_for_one_of_the_class(tmp_path):
    generator = np.random.default_rng(0)
    patient = np.arange(600) // 20
    table = pd.DataFrame({"patient": patient, "height": generator.random(30)[patient], "label": patient % 2})
    table.assign(noise=generator.random(600)).to_csv(tmp_path / "t.csv", index=False)
    assert split(tmp_path / "t.csv", tmp_path / "m.csv").warnings == []


def test_as_many_classes_as_rows_need_little_memory_and_score_chance():
    rows = np.arange(200_000)
    assert _predictability(rows, rows, rows % FOLDS) == pytest.approx(1 / len(rows))
