"""Training with the optimizers that see curvature: all the weights as one vector, and all the rows at each step."""
