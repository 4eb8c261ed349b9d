import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.distributions import Dirichlet

from candidates.opinions import Opinion, dirichlet, fuse

repeatable = settings(deadline=None, derandomize=True, database=None, max_examples=60)
AMOUNTS = st.just(0.0) | st.floats(-6, 8).map(lambda power: 10**power)


@st.composite
def sources(draw, most=4):
    """Evidence (sources, K), base rates (K,) and a prior weight."""
    count, classes = draw(st.integers(2, most)), draw(st.integers(2, 6))
    rates = draw(arrays(float, classes, elements=st.floats(0.01, 1)))
    evidence = draw(arrays(float, (count, classes), elements=AMOUNTS))
    return torch.tensor(evidence), torch.tensor(rates / rates.sum()), draw(st.floats(0.5, 20))


def fused(source, fusion):
    return Opinion.of(fuse(source[0], fusion), *source[1:])


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-15)


@repeatable
@given(sources())
def test_masses_sum_to_one(source):
    for opinion in (Opinion.of(*source), fused(source, "averaging"), fused(source, "cumulative")):
        assert (opinion.belief >= 0).all() and (opinion.uncertainty > 0).all()
        np.testing.assert_allclose(opinion.belief.sum(-1) + opinion.uncertainty, 1, rtol=1e-12)
        np.testing.assert_allclose(opinion.projected().sum(-1), 1, rtol=1e-12)


@repeatable
@given(sources())
def test_an_opinion_and_its_dirichlet_say_the_same(source):
    evidence, _, weight = source
    opinion = Opinion.of(*source)
    assert_close(opinion.uncertainty, weight / (weight + evidence.sum(1)))  # Eq. 5
    assert_close(opinion.projected(), Dirichlet(dirichlet(*source)).mean)


@repeatable
@given(sources())
def test_fusion_sums_or_averages_the_evidence(source):
    evidence = source[0]
    for fusion, expected in {"cumulative": sum(evidence), "averaging": sum(evidence) / len(evidence)}.items():
        assert_close(fuse(evidence, fusion), expected)  # Eqs. 6 and 7


@repeatable
@given(sources(most=2))
def test_fused_opinions_follow_the_closed_forms_in_belief_and_uncertainty(source):
    (b1, b2), (u1, u2), rates = Opinion.of(*source)
    for fusion, divisor, uncertainty in [
        ("cumulative", u1 + u2 - u1 * u2, u1 * u2),
        ("averaging", u1 + u2, 2 * u1 * u2),
    ]:
        expected = Opinion((b1 * u2 + b2 * u1) / divisor, uncertainty / divisor, rates)
        assert_close(fused(source, fusion), expected)


def test_by_default_no_evidence_is_the_uniform_dirichlet():
    assert dirichlet(torch.zeros(5)).tolist() == [1] * 5
    opinion = Opinion.of(torch.zeros(5))
    assert opinion.uncertainty == 1
    assert opinion.projected().tolist() == pytest.approx([0.2] * 5)
