"""The mathematics: operations and backpropagation, layers, activations, losses, optimizers, and graphs of them."""
