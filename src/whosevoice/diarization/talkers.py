"""The people in a recording, for the commands that expect one voice and must not be fooled by two.

Most recordings hold one person, so the questions come in order of cost: a small network listens while the
recogniser does, the recogniser checks any suspicion on a few seconds, and only then is the recording diarized.
"""

from dataclasses import dataclass

import numpy as np

from whosevoice.diarization import pieces, runs
from whosevoice.diarization.clustering import Clusterer
from whosevoice.diarization.detection import Listener
from whosevoice.diarization.merging import Judge, balance_llrs
from whosevoice.diarization.neural import OWN_NETWORKS, calibrated_embedder, diarize_neural
from whosevoice.diarization.pieces import Pieces
from whosevoice.diarization.tracks import join_pauses, label_for
from whosevoice.media.excerpts import Span, excerpt
from whosevoice.media.recording import Recording
from whosevoice.systems import registry
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import FRAMES_PER_SECOND, Evidence, main_band

_LEAST_SECONDS = 2.0
_OWN_MARGIN = 0.5
_MARGIN_SECONDS, _MARGINS = (10, 40), (2.5, 6.0)
_CHECK_SECONDS = 8
_CHECK_MARGIN = 1.5
_MAX_CHECKED = 4
_APART_LLR = -2.0


@dataclass(frozen=True, eq=False)
class Talker:
    """`spans` are in seconds from the recording's start. `evidence` comes from their clean speech."""

    label: str
    spans: list[Span]
    evidence: Evidence


def hear_talkers(recogniser: Recogniser, recording: Recording) -> list[Talker]:
    """At least one. If only one, the evidence is `recogniser.extract(recording)`, and may be too little.

    A system without vectors always hears one talker, and gives no times.
    """
    system, label = recogniser.system, label_for(recording, 1)
    if not isinstance(system, EmbeddingSystem):
        return [Talker(label, [], recogniser.extract(recording))]
    is_small = recogniser.kind in OWN_NETWORKS.values() and recogniser.calibration is not None
    screen = recogniser if is_small else registry.load(OWN_NETWORKS[system.front_end.name])
    listener = Listener(calibrated_embedder(screen)[1])
    evidence = system.extract_speech(listener.speech_blocks(system.front_end, recording))
    heard = listener.pieces
    suspects = _suspects(screen, recording, heard, is_small)
    if suspects and _may_differ(calibrated_embedder(recogniser)[0], recording, suspects):
        tracks = diarize_neural(recogniser, recording).tracks
        if sum(bool(each.clean) for each in tracks) > 1:
            talkers = [Talker(each.label, each.spans, recogniser.extract(each.clean_speech())) for each in tracks]
            if sum(each.evidence.is_enough for each in talkers) > 1:
                return talkers
    [talk] = join_pauses([runs.flags_of(heard.bounds, listener.n_frames)])
    return [Talker(label, runs.spans_of(talk), evidence)]


def _suspects(screen: Recogniser, recording: Recording, heard: Pieces, has_last_word: bool) -> list[list[Span]]:
    """The times of the two or more voices that the small network can best make out, unless it is sure of one."""
    if (seconds := heard.seconds.sum()) < _LEAST_SECONDS:
        return []
    clusterer = Clusterer(screen, heard, balances=pieces.balances(recording, heard.bounds))
    found = clusterer.cluster(least=2)
    # A check costs the same for any length, so a longer recording can afford more doubt.
    margin = _OWN_MARGIN if has_last_word else np.interp(seconds, _MARGIN_SECONDS, _MARGINS)
    if clusterer.least_margin(found) >= margin:
        return []
    groups = (heard.bounds[found.labels == each] / FRAMES_PER_SECOND for each in range(found.n_speakers))
    return [[(start, end) for start, end in each.tolist()] for each in groups]


def _may_differ(recogniser: Recogniser, recording: Recording, suspects: list[list[Span]]) -> bool:
    if len(suspects) > _MAX_CHECKED or _sit_apart(recording, suspects):
        return True
    samples = (recogniser.extract(excerpt(recording, runs.longest(spans, _CHECK_SECONDS))) for spans in suspects)
    if len(evidence := [each for each in samples if each.is_enough]) < 2:
        return False
    judge = Judge(recogniser, main_band(evidence))
    return bool(judge.llrs(evidence)[np.triu_indices(len(evidence), 1)].min() < judge.highest_bar + _CHECK_MARGIN)


def _sit_apart(recording: Recording, suspects: list[list[Span]]) -> bool:
    bounds = (np.rint(np.array(spans) * FRAMES_PER_SECOND).astype(int) for spans in suspects)
    balances = (pieces.balances(recording, each) for each in bounds)
    seats = np.array([each.mean(axis=0) for each in balances if each is not None])
    return bool(len(seats) and balance_llrs(seats, seats).min() < _APART_LLR)
