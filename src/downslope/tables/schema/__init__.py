"""What each column means, and how its cells become numbers."""
