import pytest
import soundfile

from tests.sounds import MESSAGE_A, samples_of


@pytest.fixture(scope="session")
def speech():
    """Four seconds at 16 kHz."""
    return samples_of(MESSAGE_A)[:64000]


@pytest.fixture
def wav(tmp_path, speech):
    soundfile.write(tmp_path / "clean.wav", speech, 16000)
    return tmp_path / "clean.wav"
