"""From a data set to a model: splits, encoding, networks, their blend and calibration, and the scores of the result."""
