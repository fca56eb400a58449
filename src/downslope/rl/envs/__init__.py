"""Environments that are written as plain functions, and so can be compiled into the learner's loop."""
