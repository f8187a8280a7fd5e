"""The fuzzy rules that `anfis` has learnt for the people in a gallery."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from whosevoice.api.gallery import Gallery
from whosevoice.api.voices import Voices
from whosevoice.errors import FileError, ModelError
from whosevoice.gallery.speakers import clean_name
from whosevoice.learning.classifiers.anfis import Anfis, rule_grid
from whosevoice.systems.classifiers import ClassifierSystem
from whosevoice.systems.registry import chosen_name
from whosevoice.text import replacing
from whosevoice.types import main_band

MAX_PLOTTED_SPEAKERS = 20

_PLOT_FORMATS = ("svg", "png", "pdf")


@dataclass(frozen=True)
class Condition:
    """An input has its `level`, low or high, to the degree 1 / (1 + |(x - centre) / width| ^ (2 steepness))."""

    input: str
    level: str
    centre: float
    width: float
    steepness: float


@dataclass(frozen=True)
class Rule:
    """As far as its conditions hold, the output is the inputs times `slopes`, plus `constant`.

    An output of 2 means the speaker, and 1 anyone else.
    """

    speaker: str
    band: str
    number: int
    conditions: tuple[Condition, ...]
    slopes: tuple[float, ...]
    constant: float


def fuzzy_rules(
    *names: str,
    gallery: str | os.PathLike[str] | None = None,
    system: str | os.PathLike[str] | None = None,
    plot: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
) -> list[Rule]:
    """The rules of these people, or of everyone. `system` is `anfis` or a folder made from it."""
    if plot is not None and (plot_format := Path(plot).suffix[1:].lower()) not in _PLOT_FORMATS:
        raise FileError(plot, "a plot's name must end in .svg, .png or .pdf")
    with Gallery(gallery) as people:
        system, path = chosen_name(system) or people.tied_to or "anfis", people.path
    with Voices(path, system, jobs=jobs) as voices:
        matcher = voices.matcher
        classifiers = matcher.recogniser.system
        if not isinstance(classifiers, ClassifierSystem) or classifiers.settings.learner != "anfis":
            raise ModelError(f"{matcher.recogniser.name} has no fuzzy rules; only anfis has")
        enrolled = matcher.enrolled()
        for name in names:
            matcher.check_enrolled(name)
    wanted = list(dict.fromkeys(map(clean_name, names))) or enrolled.names
    if plot is not None and len(wanted) > MAX_PLOTTED_SPEAKERS:
        raise FileError(plot, f"a plot holds at most {MAX_PLOTTED_SPEAKERS} speakers; name those that you want")
    fitted = {name: classifiers.detector(enrolled.evidence[name]) for name in wanted}
    if plot is not None:
        from whosevoice.learning.classifiers.rule_plot import plot_rules

        figure = plot_rules({name: (each.classifier, each.input_names()) for name, each in fitted.items()})
        with replacing(plot, inputs=[path]) as file:
            figure.savefig(file, format=plot_format)
    return [
        rule
        for name, each in fitted.items()
        for rule in _rules(name, main_band(enrolled.evidence[name]), each.classifier, each.input_names())
    ]


def _rules(speaker: str, band: str, anfis: Anfis, inputs: Sequence[str]) -> Iterator[Rule]:
    widths, steepnesses, centres = anfis.bells_.tolist()
    for index, (choices, conclusion) in enumerate(zip(rule_grid(len(inputs)), anfis.conclusions(), strict=True)):
        conditions = tuple(
            Condition(inputs[at], ("low", "high")[bell], centres[at][bell], widths[at][bell], steepnesses[at][bell])
            for at, bell in enumerate(choices)
        )
        *slopes, constant = conclusion.tolist()
        yield Rule(speaker, band, index + 1, conditions, tuple(slopes), constant)
