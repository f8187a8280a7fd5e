"""What an installation must bring, and a user's first commands on real speech."""

import ast
import csv
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.sounds import json_lines, run

ROOT = Path(__file__).parents[1]
DISTRIBUTIONS = {"bs4": "beautifulsoup4", "imblearn": "imbalanced-learn", "sklearn": "scikit-learn"}


def test_every_package_that_we_import_is_declared():

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        group for name, group in project["optional-dependencies"].items() if name not in ("test", "lint", "peers")
    ]
    declared = {
        canonicalize_name(Requirement(each).name) for group in (project["dependencies"], *extras) for each in group
    }
    modules = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    packages = {module.split(".")[0] for module in modules} - sys.stdlib_module_names
    assert "numpy" in packages
    assert {canonicalize_name(DISTRIBUTIONS.get(each, each)) for each in packages} - declared == set()


def test_real_recordings_are_enrolled_and_named_by_the_default_system_in_8_bits(data, campplus, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOSEVOICE_CACHE", str(tmp_path / "cache"))
    with (data / "evaluation" / "enroll.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    for name in ("ls1320", "ls4970"):
        files = [data / "evaluation" / row["path"] for row in rows if row["speaker"] == name]
        assert run("enroll", name, *files).returncode == 0
    done = run("identify", data / "faults" / "late-audio.mp4", "--json")
    assert [(each["speaker"], each["system"]) for each in json_lines(done.stdout)] == [
        ("ls1320", "campplus"),
        ("ls4970", "campplus"),
    ]
    assert [each.stat().st_size > 1_000_000 for each in (tmp_path / "cache").glob("campplus-*")] == [True]
