"""Kernels in a read-only copy of the package, run by a user with no home."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import whosevoice
from tests.conftest import missing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")

PACKAGE = Path(whosevoice.__file__).parent
IMPORT_EVERY_KERNEL = """
import whosevoice.features.coded, whosevoice.features.g729.analysis, whosevoice.features.pitch
import whosevoice.learning.classifiers.lvq, whosevoice.learning.dtw, whosevoice.media.voip.live
"""
RUN_A_KERNEL = """
from whosevoice.media.voip.payloads import clock_rate
print(clock_rate(10), sum(clock_rate.stats.cache_hits.values()))
"""
COMPILED, LOADED = "48000 0", "48000 1"


@pytest.fixture
def installed(tmp_path):
    root = tmp_path / "read-only"
    shutil.copytree(PACKAGE, root / "whosevoice", ignore=shutil.ignore_patterns("__pycache__", "weights"))
    subprocess.run(["chmod", "-R", "a-w", root], check=True)
    yield root
    subprocess.run(["chmod", "-R", "u+w", root], check=True)


def run(installed, script, temporary, **variables):
    command = [sys.executable, "-c", f"import tempfile; tempfile.tempdir = {str(temporary)!r}\n{script}"]
    if os.geteuid() == 0:  # who could otherwise write anywhere
        if not shutil.which("setpriv"):
            missing("setpriv")
        command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *command]
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": installed, "HOME": installed / "home", **variables}
    done = subprocess.run(command, env=environment, cwd=installed, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_kernels_run_where_nothing_can_be_written(installed):
    assert run(installed, IMPORT_EVERY_KERNEL + RUN_A_KERNEL, installed) == COMPILED
    assert not list(installed.rglob("__pycache__"))


def test_a_private_temporary_folder_keeps_them_until_their_package_changes(installed, tmp_path):
    assert [run(installed, RUN_A_KERNEL, tmp_path) for _ in range(2)] == [COMPILED, LOADED]
    formats = installed / "whosevoice/media/voip/formats.py"
    formats.chmod(0o644)
    formats.write_text(formats.read_text().replace("OPUS = 10", "OPUS = 99"))
    assert run(installed, RUN_A_KERNEL, tmp_path) == "8000 0"


@pytest.mark.parametrize(
    "change", ["chmod 777 $CACHE", "chmod 770 $CACHE", "chmod 777 .", "mv $CACHE x; ln -s x $CACHE"]
)
def test_code_is_not_loaded_from_where_others_can_write(installed, change):
    with TemporaryDirectory(dir="/tmp") as shared:  # pytest's own folders are closed to others
        Path(shared).chmod(0o1777)
        assert [run(installed, RUN_A_KERNEL, shared) for _ in range(2)] == [COMPILED, LOADED]
        (folder,) = Path(shared).iterdir()
        subprocess.run(["sh", "-ec", f"CACHE={folder.name}; {change}"], cwd=shared, check=True)
        assert run(installed, RUN_A_KERNEL, shared, NUMBA_CACHE_DIR=shared) == COMPILED


def test_every_kernel_is_cached_in_this_one_way():
    own = [path.name for path in PACKAGE.rglob("*.py") if re.search(r"jit\([^)]*cache=True", path.read_text("utf-8"))]
    assert own == ["compiling.py"]
