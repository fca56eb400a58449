"""Free text: its n-grams, and the few scores of them that networks read beside the other columns."""
