"""Activations, losses, layers, initializers, optimizers, schedules, the network, training and the model file."""
