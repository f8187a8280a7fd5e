"""Recordings to frames: speech detection, filterbanks, pitch and codec parameters."""
