"""Proximal policy optimization. The algorithm is in `equations.py` and `loop.py`."""
