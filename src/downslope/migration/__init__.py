"""All that is needed to open what earlier releases stored, and nothing else. tests/formats has the samples."""
