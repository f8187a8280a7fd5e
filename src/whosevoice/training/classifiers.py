"""Sets up the neuro-fuzzy systems."""

from dataclasses import replace

from whosevoice.errors import ModelError
from whosevoice.systems.classifiers import ClassifierSystem
from whosevoice.systems.recogniser import Recogniser


def configure(recogniser: Recogniser, chain: str) -> Recogniser:
    """The same classifier behind other reduction steps. It has no calibration until it is given one."""
    system = recogniser.system
    if not isinstance(system, ClassifierSystem):
        raise ModelError(f"{recogniser.name} is not one of the neuro-fuzzy classifiers, so it has no reduction steps")
    steps = replace(system.settings, chain=chain).steps
    settings = replace(system.settings, chain=",".join(map(str, steps)) or "none")
    return replace(recogniser, system=ClassifierSystem(settings, system.packed_cohort), calibration=None)
