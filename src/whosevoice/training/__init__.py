"""Recipes for our networks. The only room that imports PyTorch."""
