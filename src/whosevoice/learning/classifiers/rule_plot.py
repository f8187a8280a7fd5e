"""Pictures of ANFIS rule bases."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure, SubFigure

from whosevoice.learning.classifiers.anfis import Anfis, grades, rule_grid


def plot_rules(rule_bases: Mapping[str, tuple[Anfis, Sequence[str]]]) -> Figure:
    """For each title, the bells of the named inputs, and beside them every rule's conclusion."""
    figure = Figure((11, 4.6 * len(rule_bases)), layout="constrained")
    rows = figure.subfigures(len(rule_bases), squeeze=False)[:, 0]
    for row, (title, (anfis, inputs)) in zip(rows, rule_bases.items(), strict=True):
        row.suptitle(title, fontweight="bold", parse_math=False)
        left, right = row.subfigures(1, 2)
        _plot_bells(left, anfis, inputs)
        _plot_conclusions(right, anfis, inputs)
    return figure


def _plot_bells(panel: SubFigure, anfis: Anfis, inputs: Sequence[str]) -> None:
    X = np.linspace(anfis.bells_[2, :, 0], anfis.bells_[2, :, 1], 200)
    column = panel.subplots(len(inputs), squeeze=False)[:, 0]
    for axes, name, values, (low, high) in zip(column, inputs, X.T, grades(anfis.bells_, X), strict=True):
        axes.plot(values, low, label="low")
        axes.plot(values, high, "--", label="high")
        axes.set(ylabel=name, ylim=(0, 1.05))
    column[0].set_title("Memberships")
    column[0].legend(loc="center left", fontsize="small")


def _plot_conclusions(panel: SubFigure, anfis: Anfis, inputs: Sequence[str]) -> None:
    conclusions, axes = anfis.conclusions(), panel.subplots()
    reach = np.abs(conclusions).max()
    panel.colorbar(axes.imshow(conclusions, "RdBu_r", aspect="auto", vmin=-reach, vmax=reach))
    premises = [" ".join(("low", "high")[bell] for bell in choices) for choices in rule_grid(len(inputs))]
    axes.set_yticks(range(len(premises)), premises, fontsize="small")
    axes.set_xticks(range(len(inputs) + 1), [*inputs, "constant"])
    axes.set(title="Each rule's slopes and constant", ylabel=f"If {', '.join(inputs)} are")
