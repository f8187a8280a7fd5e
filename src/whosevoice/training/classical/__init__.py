"""Fits the classical systems to background speech of any size. No PyTorch is needed."""
