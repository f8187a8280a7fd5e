"""The eight neuro-fuzzy systems: real cepstra, and a classifier fitted to each enrolled speaker."""

from whosevoice.systems.classifiers.system import ClassifierSystem, load

__all__ = ["ClassifierSystem", "load"]
