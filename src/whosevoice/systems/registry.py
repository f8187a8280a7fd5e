"""From what users write after `--system` to a recogniser, and recognisers to folders."""

import importlib
import json
import logging
import os
from functools import cache
from pathlib import Path

from whosevoice.errors import FileError, ModelError, ModelUnavailable, file_errors
from whosevoice.features.inference import WEIGHTS
from whosevoice.scoring.calibration import Calibration
from whosevoice.systems import hub
from whosevoice.systems.catalogue import SYSTEMS
from whosevoice.systems.protocol import Files
from whosevoice.systems.recogniser import Recogniser
from whosevoice.text import replacing

FORMAT_VERSION = 1
MANIFEST = "system.json"

_FOREIGN_MODEL = "onnx"

log = logging.getLogger("whosevoice")


def chosen_name(system: str | os.PathLike[str] | None) -> str | None:
    return os.fspath(system or "") or os.environ.get("WHOSEVOICE_SYSTEM") or None


def load(system: str | os.PathLike[str] | None = None) -> Recogniser:
    """A name, a folder, an ONNX file or `hf:OWNER/REPO/FILE`. Only the default is ever replaced by another."""
    name = chosen_name(system)
    if name is None:
        return _default(os.environ.get("WHOSEVOICE_MODELS"))
    if name in SYSTEMS:
        return _shipped(name, os.environ.get("WHOSEVOICE_MODELS"))
    if name.startswith("hf:"):
        return _from_model(hub.fetch(hub.parse_hub_name(name)), name)
    if name.lower().endswith(".onnx"):
        return _from_model(Path(name), name)
    if os.path.isdir(name):  # noqa: PTH112 (never raises)
        return _from_folder(Path(name), name)
    raise ModelError(
        f"{name}: no such system; give a folder written by `calibrate` or `train`, an .onnx file,"
        f" hf:OWNER/REPO/FILE, or one of {', '.join(SYSTEMS)}"
    )


@cache
def _default(models_folder: str | None) -> Recogniser:
    try:
        return _shipped("campplus", models_folder)
    except ModelUnavailable as error:
        log.warning("Using compact, not the more accurate campplus: %s", error)
        return _shipped("compact", models_folder)


@cache
def _shipped(name: str, models_folder: str | None) -> Recogniser:
    """`models_folder` only keys the cache."""
    return _from_folder(WEIGHTS / name, name)


def _from_model(path: Path, name: str) -> Recogniser:
    from whosevoice.systems import pretrained

    with file_errors(name):
        model = path.read_bytes()
    system = pretrained.load({pretrained.MODEL_FILE: model}, name)
    if system.fingerprint != pretrained.CAMPPLUS_FINGERPRINT:
        return Recogniser(name, _FOREIGN_MODEL, system, None)
    return from_files(_read_folder(WEIGHTS / "campplus") | {pretrained.MODEL_FILE: model}, name)


def _from_folder(folder: Path, name: str) -> Recogniser:
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"{name}: the folder has no {MANIFEST}, so `calibrate` or `train` did not write it")
    return from_files(_read_folder(folder), name)


def _read_folder(folder: Path) -> dict[str, bytes]:
    with file_errors(folder):
        kept = (path for path in folder.iterdir() if path.suffix in (".json", ".npz", ".onnx"))
        return {path.name: path.read_bytes() for path in kept}


def from_files(files: Files, name: str) -> Recogniser:
    from zipfile import BadZipFile

    try:
        manifest = json.loads(files[MANIFEST])
        if manifest["format"] > FORMAT_VERSION:
            raise ModelError(f"{name}: saved in format {manifest['format']} by a later release; upgrade whosevoice")
        kind = manifest["kind"]
        module = SYSTEMS["campplus" if kind == _FOREIGN_MODEL else kind].module
        system = importlib.import_module(f"whosevoice.systems.{module}").load(files, name)
        calibration = manifest["calibration"] and Calibration.from_json(manifest["calibration"])
    except (KeyError, TypeError, ValueError, EOFError, BadZipFile) as error:
        raise ModelError(f"{name}: its files are damaged or incomplete ({error!r})") from None
    return Recogniser(name, kind, system, calibration)


def to_files(recogniser: Recogniser) -> dict[str, bytes]:
    """The manifest comes last, so that a folder whose writing was cut short is not taken for a system."""
    calibration = recogniser.calibration and recogniser.calibration.to_json()
    manifest = {"format": FORMAT_VERSION, "kind": recogniser.kind, "calibration": calibration}
    return recogniser.system.files() | {MANIFEST: json.dumps(manifest, indent=1).encode() + b"\n"}


def check_new_folder(folder: str | os.PathLike[str]) -> None:
    with file_errors(folder):
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise FileError(folder, "the folder is not empty; give a new one, so that nothing is overwritten")


def save(recogniser: Recogniser, folder: str | os.PathLike[str]) -> None:
    for name, content in to_files(recogniser).items():
        with replacing(Path(folder, name)) as file:
            file.write(content)
