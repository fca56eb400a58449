"""What users hold: `Model` and `Network`, which are a graph with its numbers, and `train`."""
