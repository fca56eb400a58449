"""What kernels are written in: plain Python, a few words of our own, and mathematics that vectorizes."""
