import pytest

from tests.conftest import missing
from whosevoice.diarization import segmentation


@pytest.fixture
def segmenter():
    return segmentation.load_model() or missing("the segmentation model")


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(segmentation, "load_model", lambda: None)
