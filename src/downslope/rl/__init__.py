"""Reinforcement learning: DQN, PPO and SAC, the environments, and the runs that all three share."""
