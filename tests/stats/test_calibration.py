import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from audit.stats.calibration import fit_temperature, on_grid_end


def sample(temperature, n, seed=0):
    """Logits that `temperature` calibrates."""
    generator = np.random.default_rng(seed)
    logits = 2 * generator.normal(size=(n, 3))
    labels = generator.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    return labels, temperature * logits


def exhaustive(labels, logits, penalty):
    for low, high in [(0.25, 4), (0.05, 10)]:
        grid = np.geomspace(low, high, 300)
        log_p = log_softmax(logits / grid[:, None, None], axis=2)
        best = np.argmin(-log_p[:, np.arange(len(labels)), labels].sum(axis=1) + penalty * np.log(grid) ** 2)
        if 0 < best < 299:
            break
    return grid[best]


@pytest.mark.parametrize(("method", "penalty"), [("grid", 0), ("shrunk", 2)])
def test_the_search_equals_trying_every_grid_point(method, penalty):
    for seed, temperature in enumerate(np.geomspace(0.02, 40, 25)):
        labels, logits = sample(temperature, 60, seed)
        assert fit_temperature(labels, logits, method) == exhaustive(labels, logits, penalty)


@pytest.mark.parametrize("temperature", [0.1, 0.5, 2, 7])
def test_the_true_temperature_is_recovered_on_either_grid(temperature):
    found = fit_temperature(*sample(temperature, 10_000), "grid")
    assert found == pytest.approx(temperature, rel=0.05)
    assert not on_grid_end(found)


@pytest.mark.parametrize("lead", [2.0, 50.0, 1e4])
def test_a_cal_split_without_errors_ends_the_grid_unless_shrunk(lead):
    labels = np.arange(11) % 2
    logits = lead * np.eye(2)[labels]
    assert fit_temperature(labels, logits, "grid") == 0.05
    assert 0.5 < fit_temperature(labels, logits, "shrunk") < 1.01


def test_a_model_that_is_always_wrong_reaches_the_other_end():
    labels = np.arange(40) % 2
    found = fit_temperature(labels, 5 * np.eye(2)[1 - labels], "grid")
    assert found == 10
    assert on_grid_end(found)
