"""Training a graph: its objective, the rows that it learns from, the compiled loop, and the state of a run."""
