"""What every system must do. A new line in the catalogue inherits these."""

from dataclasses import replace

import numpy as np
import pytest

from tests.sounds import VOICE_A, VOICE_B, samples_of
from whosevoice.media.recording import Line, from_samples
from whosevoice.systems import registry
from whosevoice.systems.catalogue import SYSTEMS


@pytest.fixture(params=SYSTEMS)
def recogniser(request):
    if request.param == "campplus":
        request.getfixturevalue("campplus")
    return registry.load(request.param)


WORDS = {VOICE_A: "It was in the house, and he had been there.", VOICE_B: "I have to be of the same mind."}
FAINT = ("prosody-ngram", "phone-svm", "idiolect")
"""Six seconds tell these too little for an impostor's LLR to have the right sign, so it need only say "no evidence"."""


def hear(recogniser, file, noise=0.0):
    samples = samples_of(file)[:96000]
    recording = from_samples(samples + np.random.default_rng(0).normal(0, noise, len(samples)), 16000)
    return recogniser.extract(replace(recording, transcript=lambda: [Line(WORDS[file])]))


def test_the_right_voice_scores_higher_whatever_else_is_scored(recogniser):
    enrolled = [[hear(recogniser, file)] for file in (VOICE_A, VOICE_B)]
    probes = [hear(recogniser, file, noise=0.001) for file in (VOICE_A, VOICE_B, VOICE_A)]
    llrs = recogniser.llrs(recogniser.voiceprints(enrolled), probes)
    assert llrs.argmax(axis=1).tolist() == [0, 1, 0]
    assert llrs[0, 0] > 0
    assert llrs[0, 1] < (np.log(2) if recogniser.name in FAINT else 0)
    alone = recogniser.llrs(recogniser.voiceprints(enrolled[1:]), probes[:1])
    assert alone[0, 0] == pytest.approx(llrs[0, 1], abs=1e-3)


def test_silence_is_no_evidence_and_adds_nothing(recogniser):
    for n_samples in (0, 100, 32000):
        silence = recogniser.extract(from_samples(np.zeros(n_samples), 16000))
        assert not silence.is_enough
    speech = hear(recogniser, VOICE_A)
    np.testing.assert_allclose(recogniser.system.combine([silence, speech]).values, speech.values, atol=1e-5)


def test_its_files_load_as_the_same_system(recogniser, tmp_path):
    registry.save(recogniser, tmp_path)
    again = registry.load(tmp_path)
    assert again.system.fingerprint == recogniser.system.fingerprint
    first, second = (
        each.llrs(each.voiceprints([[hear(each, VOICE_A)]]), [hear(each, VOICE_B)]) for each in (recogniser, again)
    )
    np.testing.assert_allclose(first, second, atol=1e-3)
