"""From files and data frames to a fitted model."""
