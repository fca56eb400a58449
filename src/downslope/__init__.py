"""Dense neural networks, trained from scratch in readable Python and compiled for the CPU."""
