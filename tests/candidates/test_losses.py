import numpy as np
import pytest
import torch
from scipy.special import digamma, log_softmax
from scipy.stats import dirichlet
from torch.distributions import Dirichlet, kl_divergence

from candidates.losses import CrossEntropy, Evidential, kl_from_uniform

RANDOM = np.random.default_rng(0)
LOGITS, LABELS, WEIGHTS = RANDOM.normal(0, 3, (7, 4)), RANDOM.integers(0, 4, 7), RANDOM.uniform(0.2, 5, 7)
BATCH = [torch.tensor(values) for values in (LOGITS, LABELS, WEIGHTS)]


def test_cross_entropy_divides_by_the_batch_size():
    expected = -(WEIGHTS * log_softmax(LOGITS, 1)[range(7), LABELS]).sum() / 7
    assert CrossEntropy()(*BATCH).item() == pytest.approx(expected)


def test_the_evidential_loss_weights_only_its_data_term():
    alpha = np.logaddexp(0, LOGITS) + 1
    data = WEIGHTS * (digamma(alpha.sum(1)) - digamma(alpha[range(7), LABELS]))
    divergence = [-dirichlet(row).entropy() - np.log(6) for row in alpha]  # Dir(1) has density 3! here
    loss = Evidential(kl_epochs=10)
    loss.kl_weight.set_epoch(4)
    assert loss(*BATCH).item() == pytest.approx(data.mean() + 0.4 * np.mean(divergence))
    np.testing.assert_allclose(loss.uncertainty(BATCH[0]), 4 / alpha.sum(1))


@pytest.mark.parametrize("evidence", [1e-3, 1, 1e3, 1e8])
def test_the_kl_equals_torch_distributions_at_any_evidence(evidence):
    alpha = 1 + evidence * torch.rand(20, 5, generator=torch.Generator().manual_seed(0))
    expected = kl_divergence(Dirichlet(alpha.double()), Dirichlet(torch.ones(5).double()))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(kl_from_uniform(alpha), expected.float())
