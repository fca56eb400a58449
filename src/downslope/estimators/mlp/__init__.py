"""scikit-learn's MLP on our engine.

An estimator checks its data and hands a `Job` to a solver, which reads the settings and changes only the weights and
the curves that it is given. `perceptron` and `trainers` are the way to the engine.
"""
