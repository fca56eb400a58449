"""Environments: the built-in ones, which compile into the learner's loop, and how any other is made and stepped."""
