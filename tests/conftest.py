import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("WHOSEVOICE_SHARED", Path(__file__).parents[2] / "shared"))


def missing(what):
    """Skip where a test's material is absent, except in CI, where every test must run."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def data():
    """The folder of real speech and captures, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        missing("the speech data")
    return SHARED / "data"
