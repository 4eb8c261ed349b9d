"""The one training loop, the same for every candidate."""
