"""An `Export` as one C99 file."""
