"""The parts of the reinforcement view: its settings, its runs, and a policy at play."""
