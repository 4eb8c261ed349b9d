"""The results folder and its formats."""
