"""Stored logits to metrics, labels and verdicts."""
