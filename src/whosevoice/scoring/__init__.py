"""Scores to answers: normalisation, calibration, decisions and error measures."""
