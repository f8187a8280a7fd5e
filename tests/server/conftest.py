import shutil

import pytest
import soundfile

import whosevoice
from tests.server.servers import conversation, serving
from tests.sounds import VOICE_A, VOICE_B
from whosevoice.diarization import segmentation


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    """The same turns everywhere: from our own detector, whether or not the segmentation model can be had."""
    monkeypatch.setattr(segmentation, "load_model", lambda: None)


@pytest.fixture(scope="session")
def _enrolled(tmp_path_factory):
    with whosevoice.open(tmp_path_factory.mktemp("enrolled") / "voices.db", "compact") as voices:
        voices.enroll("A", VOICE_A)
        voices.enroll("B", VOICE_B)
    return voices.path


@pytest.fixture
def gallery(_enrolled, tmp_path):
    return shutil.copy(_enrolled, tmp_path / "voices.db")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder of any server that the test starts."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def client(gallery, temporary):
    with serving(gallery) as client:
        yield client


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """B, a stranger, and then A."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    soundfile.write(path, conversation(), 16000)
    return path
