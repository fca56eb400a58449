"""Deep Q-learning: the learner, its replay memory, and environments."""
