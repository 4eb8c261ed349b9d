"""Subjective logic: "Pseudo-Multiview Learning Using Subjective Logic...", section 3.

Classes lie along the last axis. Base rates, shape (K,), default to 1/K each and the prior weight W to K,
so that α = evidence + 1. What is fused has one entry for each source along its first axis.
"""

from typing import Literal, NamedTuple

from torch import Tensor

Fusion = Literal["averaging", "cumulative"]


class Opinion(NamedTuple):
    """Eq. 1. The beliefs and the uncertainty sum to one."""

    belief: Tensor
    """(..., K)"""
    uncertainty: Tensor
    """(...)"""
    base_rate: Tensor
    """(K,)"""

    @classmethod
    def of(cls, evidence: Tensor, base_rate: Tensor | None = None, weight: float | None = None) -> "Opinion":
        """Eqs. 4 and 5."""
        alpha = dirichlet(evidence, base_rate, weight)
        if base_rate is None:
            base_rate = evidence.new_full(evidence.shape[-1:], 1 / evidence.shape[-1])
        return cls(evidence / alpha.sum(-1, keepdim=True), vacuity(alpha, weight), base_rate)

    def projected(self) -> Tensor:
        """Eq. 2: the probabilities (..., K), which are the mean of the Dirichlet."""
        return self.belief + self.uncertainty[..., None] * self.base_rate


def dirichlet(evidence: Tensor, base_rate: Tensor | None = None, weight: float | None = None) -> Tensor:
    """The parameters α = evidence + W · base rate of Eq. 3."""
    classes = evidence.shape[-1]
    weight = weight or classes
    return evidence + (weight / classes if base_rate is None else weight * base_rate)


def vacuity(alpha: Tensor, weight: float | None = None) -> Tensor:
    """Eq. 5: the uncertainty mass W/S, from (..., K) to (...)."""
    return (weight or alpha.shape[-1]) / alpha.sum(-1)


def fuse(evidence: Tensor, fusion: Fusion) -> Tensor:
    """Eqs. 6 and 7, from (sources, ..., K) to (..., K)."""
    return evidence.sum(0) if fusion == "cumulative" else evidence.mean(0)
