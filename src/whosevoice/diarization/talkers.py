"""The people in a recording, for the commands that expect one voice and must not be fooled by two.

Most recordings hold one person, so the questions come in order of cost: a small network listens while the
recogniser does, the recogniser checks any suspicion on a few seconds, and only then is the recording diarized.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whosevoice.diarization import pieces, runs
from whosevoice.diarization.clustering import Clusterer
from whosevoice.diarization.detection import Listener
from whosevoice.diarization.embedders import OWN_NETWORKS, calibrated_embedder
from whosevoice.diarization.merging import Judge, balance_llrs
from whosevoice.diarization.pieces import Pieces
from whosevoice.diarization.tracks import join_pauses, label_for
from whosevoice.features.signal_quality import Meter
from whosevoice.media.excerpts import Span, excerpts
from whosevoice.media.recording import Recording
from whosevoice.systems import registry
from whosevoice.systems.catalogue import PHRASE_SYSTEMS
from whosevoice.systems.embedding import EmbeddingSystem
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import FRAMES_PER_SECOND, NOTHING_HEARD, Evidence, main_band

_LEAST_SECONDS = 2.0
_OWN_MARGIN = 0.5
_MARGIN_SECONDS, _MARGINS = (10, 40), (1.9, 5.4)
_CHECK_SECONDS = 8
_CHECK_MARGIN = 0.9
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

    A system without vectors has `compact` listen for it. Those on G.729 parameters, which decode nothing, always
    hear one talker and give no times.
    """
    system, label = recogniser.system, label_for(recording, 1)
    if recogniser.kind in (*PHRASE_SYSTEMS, "coded-gmm"):
        return [Talker(label, [], recogniser.extract(recording))]
    judge = recogniser if isinstance(system, EmbeddingSystem) else registry.load("compact")
    if judge.kind in OWN_NETWORKS.values():  # one that a user trained on little speech may hear two people in one
        shipped = registry.load(judge.kind)
        judge = judge if judge.system.fingerprint == shipped.system.fingerprint else shipped
    assert isinstance(judge.system, EmbeddingSystem)
    is_small = judge.kind in OWN_NETWORKS.values() and judge.calibration is not None
    screen = judge if is_small else registry.load(OWN_NETWORKS[judge.system.front_end.name])
    listener = Listener(calibrated_embedder(screen)[1])
    blocks = listener.speech_blocks(judge.system.front_end, (meter := Meter(recording)).recording)
    if judge is recogniser:
        evidence = recogniser.measured(judge.system.extract_speech(blocks), meter)
    else:
        deque(blocks, maxlen=0)
        evidence = recogniser.extract(recording)
    heard = listener.pieces
    speech, suspects = runs.flags_of(heard.bounds, listener.n_frames), _suspects(screen, recording, heard, is_small)
    del listener, heard  # hours of vectors, which diarizing has no use for
    if suspects and _may_differ(calibrated_embedder(judge)[0], recording, suspects):
        from whosevoice.diarization.neural import diarize_neural

        tracks = diarize_neural(judge, recording).tracks
        if sum(bool(each.clean) for each in tracks) > 1:
            found = hear_apart(recogniser, [(each.recording, each.clean) for each in tracks])
            talkers = [Talker(each.label, each.spans, own) for each, own in zip(tracks, found, strict=True)]
            if sum(each.evidence.is_enough for each in talkers) > 1:
                return talkers
    [talk] = join_pauses([speech], speech)
    return [Talker(label, runs.spans_of(talk), evidence)]


def hear_apart(recogniser: Recogniser, parts: Sequence[tuple[Recording, Sequence[Span]]]) -> list[Evidence]:
    """The evidence in each excerpt. A recording is decoded once, however many people are cut from it."""
    heard: list[list[Evidence]] = [[] for _ in parts]
    for recording in dict.fromkeys(recording for recording, _ in parts):
        for index, sound in excerpts(recording, [spans if each is recording else [] for each, spans in parts]):
            heard[index].append(recogniser.extract(sound))
    return [each[0] if len(each) == 1 else recogniser.combine(each) if each else NOTHING_HEARD for each in heard]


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
    groups = (heard.bounds[(found.labels == each) & ~clusterer.is_repeat] for each in range(found.n_speakers))
    return [[(start, end) for start, end in (each / FRAMES_PER_SECOND).tolist()] for each in groups if len(each)]


def _may_differ(recogniser: Recogniser, recording: Recording, suspects: list[list[Span]]) -> bool:
    if len(suspects) > _MAX_CHECKED or _sit_apart(recording, suspects):
        return True
    samples = hear_apart(recogniser, [(recording, runs.longest(spans, _CHECK_SECONDS)) for spans in suspects])
    if len(evidence := [each for each in samples if each.is_enough]) < 2:
        return False
    judge = Judge(recogniser, main_band(evidence))
    return bool(judge.llrs(evidence)[np.triu_indices(len(evidence), 1)].min() < judge.highest_bar + _CHECK_MARGIN)


def _sit_apart(recording: Recording, suspects: list[list[Span]]) -> bool:
    bounds = (np.rint(np.array(spans) * FRAMES_PER_SECOND).astype(int) for spans in suspects)
    balances = (pieces.balances(recording, each) for each in bounds)
    seats = np.array([each.mean(axis=0) for each in balances if each is not None])
    return bool(len(seats) and balance_llrs(seats, seats).min() < _APART_LLR)
