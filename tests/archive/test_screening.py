from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import whosevoice
from tests.sounds import MESSAGE_A, MESSAGE_B, VOICE_A, VOICE_B, samples_of
from whosevoice.api import enrolled, matching
from whosevoice.archive import sketches
from whosevoice.archive.screening import score_all
from whosevoice.cli import wording
from whosevoice.scoring.calibration import Quality
from whosevoice.systems import registry
from whosevoice.systems.recogniser import Recogniser
from whosevoice.types import Evidence


@pytest.fixture(scope="module")
def recogniser():
    return registry.load("coded")


def strangers(rng, seconds, narrow, n_dimensions):
    vectors = rng.standard_normal((len(seconds), n_dimensions), np.float32) / n_dimensions**0.5
    bands = np.where(narrow, "narrowband", "wideband").tolist()
    return [Evidence(*each) for each in zip(vectors, seconds.tolist(), bands, strict=True)]


def test_calibration_follows_its_formula_trial_by_trial(recogniser):
    rng, calibration = np.random.default_rng(0), recogniser.calibration
    first, second = (Quality(np.exp(rng.uniform(-1, 5, 200)), rng.random(200) < 0.5) for _ in range(2))
    scores = rng.uniform(-2.6, 2.6, 200)
    found = calibration.apply(scores, first, second[:, None])
    for at in range(200):
        a, b = (min(max(side.seconds[at], 0.5), 60) ** -0.5 for side in (first, second))
        weights = calibration.weights[int(first.narrow[at]) + int(second.narrow[at])]
        mean, log_spread, offset, slope, bend = weights @ (1, a + b, a * b)
        z, slope = (scores[at] - mean) / np.exp(log_spread), max(slope, 0.05)
        llr = offset + slope * z + max(bend, -slope / 2) * np.logaddexp(0, 2 * (z - 2)) / 2
        assert (found.z[at, at], found.llrs[at, at]) == pytest.approx((z, llr), abs=1e-10)


@pytest.mark.parametrize("n_dimensions", [192, 1001])
def test_a_sketch_gives_nearly_the_exact_cosine_even_at_the_largest_codes(n_dimensions):
    backend = sketches.Backend()
    voices = [[each] for each in strangers(np.random.default_rng(0), np.ones(500), np.zeros(500), n_dimensions)]
    voices += [[Evidence(np.full(n_dimensions, sign, np.float32), 1, "wideband")] for sign in (1, -1)]
    sketched = sketches.sketch(backend, voices)
    for probe in (voices[0], voices[-2]):
        rough = sketched.cosines(sketches.Probe(backend, *probe))
        errors = rough - backend.voiceprints(voices) @ backend.project(probe)[0]
        assert np.abs(errors).max() < 0.006


@pytest.mark.parametrize(("system", "share_of_odd_ones"), [("coded", 0), ("coded", 0.001), ("compact", 0.5)])
def test_screening_finds_what_scoring_everyone_finds(system, share_of_odd_ones):
    recogniser = registry.load(system)
    rng, n_voices, n_dimensions = np.random.default_rng(1), 9000, recogniser.system.backend.means.shape[1]
    is_odd = rng.random(n_voices) < share_of_odd_ones
    seconds = np.where(is_odd, np.exp(rng.uniform(-0.7, 5, n_voices)), 20)
    evidence = strangers(rng, seconds, is_odd & (rng.random(n_voices) < 0.5), n_dimensions)
    people = enrolled.Enrolled(recogniser, {str(place): [each] for place, each in enumerate(evidence)})
    voiceprints = recogniser.voiceprints([[each] for each in evidence])
    named = []
    for place, noise in enumerate(strangers(rng, np.exp(rng.uniform(-0.7, 4, 30)), rng.random(30) < 0.5, n_dimensions)):
        probe = Evidence(noise.values + place % 2 * 3 * evidence[place].values, noise.speech_seconds, noise.band)
        screened, exact = people.nearest(probe, 5), score_all(recogniser, voiceprints, probe)
        best, truly_best = screened.ranking()[:5], exact.ranking()[:5]
        assert len(screened.places) < 20
        assert screened.places[best].tolist() == truly_best
        np.testing.assert_allclose(screened.llrs[best], exact.llrs[truly_best], atol=1e-3)
        named.append(screened.is_named(recogniser, best[0], 0.01))
        assert named[-1] == recogniser.calibration.tail.names(exact.z, exact.llrs, truly_best[0], 0.01)
    assert any(named) and not all(named)


@pytest.mark.parametrize("sketched_from", [1, 3, 100])
def test_an_open_gallery_follows_changes_and_rereads_only_what_is_new(voices, monkeypatch, sketched_from):
    monkeypatch.setattr(enrolled, "SKETCHED_FROM", sketched_from)
    n_read, by_speaker = [], matching.Matcher._by_speaker
    monkeypatch.setattr(matching.Matcher, "_by_speaker", lambda *a: n_read.append(len(a[1])) or by_speaker(*a))
    probe, a, b = ((samples_of(file)[-30000:], 16000) for file in (MESSAGE_A, VOICE_A, VOICE_B))

    def read_after(change):
        with whosevoice.open(voices.path, "compact") as other:
            change(other)
            expected = other.identify(probe)[0].candidates, other.verify("A", probe).llr
        candidates, llr = voices.identify(probe)[0].candidates, voices.verify("A", probe).llr
        assert (candidates, llr) == expected
        return n_read[-1]

    assert read_after(lambda other: None) == 2
    assert read_after(lambda other: other.enroll("C", b)) == 1
    assert read_after(lambda other: other.enroll("A", a)) == 1
    assert read_after(lambda other: other.rename("C", "C2")) == 4
    assert read_after(lambda other: (other.remove("C2"), other.enroll("C2", a))) == 4


def test_threads_enrol_and_identify_at_once(voices, speech):
    def enrol_and_ask(index):
        sound = speech[2][index * 8000 :][:24000], 16000
        voices.enroll(f"person {index}", sound)
        return voices.identify(sound)[0].candidates[0].speaker

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(enrol_and_ask, range(6))) == [f"person {index}" for index in range(6)]


def test_a_fusions_shares_are_those_of_the_voice_in_question(voices, monkeypatch):
    probe = samples_of(MESSAGE_B)[:30000], 16000
    assert wording.contributions(voices.identify(probe)[0]) == []
    monkeypatch.setattr(
        Recogniser, "contributions", lambda self, prints, probe, index, llr: {"one": index, "two": -1.25}
    )
    assert voices.verify("A", probe).contributions == {"one": 0, "two": -1.25}
    assert wording.contributions(voices.identify(probe)[0]) == ["  one +1.0, two -1.2"]
