"""Soft actor-critic. The algorithm is in `equations.py` and `loop.py`."""
