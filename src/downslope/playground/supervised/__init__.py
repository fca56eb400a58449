"""The parts of the network view: its settings, data, race, pictures and exported code."""
