"""Bytes to recordings: audio files, captures, RTP and G.729 frames."""
