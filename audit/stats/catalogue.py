"""The metrics that can be endpoints, and the direction of each."""

from collections.abc import Sequence

SCALED = "ts_"
"""Prefix of a metric that is computed after temperature scaling."""

# Each table maps a name to whether higher is better.
OF_PREDICTED_CLASS = {"macro_f1": True, "accuracy": True}
OF_PROBABILITIES = {"auroc": True, "nll": False, "ece": False, "brier": False, "aurc": False}
PER_PROBE = {"ood_auroc": True, "ood_entropy_auroc": True}
OWN_AURC, OWN_OOD = "uncertainty_aurc", "ood_uncertainty_auroc"
"""As `aurc` and `ood_auroc`, with a model's own uncertainty as the score. No temperature changes them."""
PER_CLASS = {"precision": True, "recall": True, "f1": True}
COUNTS = {"params": False, "macs": False}
"""Counted, not estimated: they need not vary between seeds to be judged."""


def endpoint_metrics(classes: Sequence[str], probes: Sequence[str], calibrated: bool) -> dict[str, bool]:
    """The full name of every metric that can be an endpoint on a dataset, and whether higher is better."""
    scalable = OF_PROBABILITIES | _for_each(PER_PROBE, probes)
    scaled = {SCALED + name: higher for name, higher in scalable.items()} if calibrated else {}
    plain = OF_PREDICTED_CLASS | scalable | scaled | COUNTS | _for_each(PER_CLASS, classes)
    return plain | uncertainty_metrics(probes)


def uncertainty_metrics(probes: Sequence[str]) -> dict[str, bool]:
    """Those that only a model with an uncertainty of its own has."""
    return {OWN_AURC: False} | _for_each({OWN_OOD: True}, probes)


def is_per_probe(metric: str) -> bool:
    return base_metric(metric) in (*PER_PROBE, OWN_OOD)


def without_probe(metric: str) -> str:
    """What is the same on all datasets, though each may have a probe of its own."""
    return metric.partition(":")[0] if is_per_probe(metric) else metric


def is_share(metric: str) -> bool:
    """Whether it is a share or, like the Brier score, has a like range."""
    return base_metric(metric) not in ("nll", *COUNTS)


def base_metric(metric: str) -> str:
    """Without `ts_`, the probe or the class."""
    return metric.partition(":")[0].removeprefix(SCALED)


def _for_each(metrics: dict[str, bool], subjects: Sequence[str]) -> dict[str, bool]:
    return {f"{name}:{subject}": higher for subject in subjects for name, higher in metrics.items()}
