"""Sources, manifests, splitting and leakage."""
