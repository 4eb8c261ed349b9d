"""Metrics, calibration and intervals: arrays in, numbers out."""
