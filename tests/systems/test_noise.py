import numpy as np

from tests.sounds import samples_of, sessions_by_speaker
from whosevoice.media.recording import from_samples
from whosevoice.systems import registry
from whosevoice.training.augment import at_level, mix


def test_shared_babble_hardly_brings_strangers_closer_under_the_default(data, campplus):
    recogniser, rng = registry.load("campplus"), np.random.default_rng(0)
    readers = [samples_of(each[0][0]) for each in sessions_by_speaker(data / "evaluation").values()]
    babble = sum(np.resize(at_level(each, -26), 160000) for each in readers[-8:])

    def strangers_z(sounds):
        heard = [recogniser.extract(from_samples(each, 16000)) for each in sounds]
        return recogniser.assess(recogniser.voiceprints([[each] for each in heard]), heard).z[np.triu_indices(16, 1)]

    clean = [each[:64000] for each in readers[:16]]
    noisy = [mix(each, np.roll(babble, rng.integers(len(babble)))[: len(each)], 0) for each in clean]
    assert strangers_z(noisy).mean() - strangers_z(clean).mean() < 0.15
