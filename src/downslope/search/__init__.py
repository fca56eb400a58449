"""Sweeps: searching for the networks and optimizers that suit a table."""
