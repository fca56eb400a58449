"""Deep Q-learning. The algorithm is in `equations.py` and `loop.py`."""
