"""What serves every algorithm: evaluation, the best policy, seeds, comparisons, logs, checkpoints and pictures."""
