"""What the segmentation model says of pieces that share a window: the same person, or another."""

from dataclasses import dataclass

import numpy as np

from whosevoice.diarization.segmentation import TRUST, Segmentation
from whosevoice.types import FRAMES_PER_SECOND, Floats, Integers

_HALF_SURE_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Links:
    """A row for each appearance of a piece in a window. `who` shares it out among the window's three people."""

    pieces: Integers
    windows: Integers
    who: Floats
    seconds: Floats
    trust: Floats

    def talk(self, shares: Floats, n_windows: int) -> Floats:
        """[n_windows, 3, n_speakers] seconds, from each piece's `shares` [n_pieces, n_speakers]."""
        totals = np.zeros((n_windows, 3, shares.shape[1]))
        np.add.at(totals, self.windows, self._own_talk(shares))
        return totals

    def votes(self, shares: Floats) -> Floats:
        """[n_pieces, n_speakers], from -1 where a speaker's pieces nearby are someone else's, to 1."""
        others = self.talk(shares, self.windows.max(initial=0) + 1)[self.windows] - self._own_talk(shares)
        same = np.einsum("el,elk->ek", self.who, others).clip(0)
        different = (others.sum(axis=1) - same).clip(0)
        votes = np.zeros(shares.shape)
        balance = (same - different) / (same + different + _HALF_SURE_SECONDS)
        np.add.at(votes, self.pieces, balance * self.trust[:, None])
        return votes / np.bincount(self.pieces, self.trust, len(shares)).clip(1e-9)[:, None]

    def between(self, chosen: Integers, labels: Integers) -> tuple[Floats, Floats]:
        """For groups of the chosen pieces, in seconds squared: talk given to two people, and talk in one window."""
        rows = np.flatnonzero(np.isin(self.pieces, chosen))
        _, windows = np.unique(self.windows[rows], return_inverse=True)
        talk = np.zeros((windows.max(initial=0) + 1, labels.max() + 1, 3), np.float32)
        groups = labels[np.searchsorted(chosen, self.pieces[rows])]
        np.add.at(talk, (windows, groups), self.who[rows] * self.seconds[rows, None])
        together = talk.sum(axis=2).T @ talk.sum(axis=2)
        return together - np.tensordot(talk, talk, ((0, 2), (0, 2))), together

    def _own_talk(self, shares: Floats) -> Floats:
        return (self.who * self.seconds[:, None])[:, :, None] * shares[self.pieces, None]


NO_LINKS = Links(np.empty(0, int), np.empty(0, int), np.empty((0, 3)), np.empty(0), np.empty(0))


def link(segmentation: Segmentation, bounds: Integers) -> Links:
    found = [
        (piece, window, segmentation.windows[window][rows].mean(0, np.float32), len(TRUST[rows]), TRUST[rows].sum())
        for piece, (start, end) in enumerate(bounds)
        for window, rows in segmentation.windows_over(start, end)
    ]
    if not found:
        return NO_LINKS
    pieces, windows, who, n_frames, trust = map(np.array, zip(*found, strict=True))
    shares = (who + 1e-3) / (who + 1e-3).sum(axis=1, keepdims=True)
    return Links(pieces, windows, shares, n_frames / FRAMES_PER_SECOND * who.max(axis=1), trust)
