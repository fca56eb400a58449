"""What PPO and SAC share: distributions over actions, their networks, and the scaling of inputs and rewards."""
