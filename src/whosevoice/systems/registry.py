"""From what users write after `--system` to a recogniser, and recognisers to folders."""

import hashlib
import importlib
import json
import logging
import os
import threading
from collections import ChainMap
from dataclasses import dataclass, field, fields, replace
from functools import cache, lru_cache
from pathlib import Path

from whosevoice.errors import Error, FileError, ModelError, ModelUnavailable, file_errors
from whosevoice.features.inference import WEIGHTS
from whosevoice.scoring.backend import Backend
from whosevoice.scoring.calibration import Calibration
from whosevoice.systems import hub
from whosevoice.systems.catalogue import SYSTEMS
from whosevoice.systems.normalised import with_cohort
from whosevoice.systems.packing import from_npz, pack_measured, to_npz, unpack_measured
from whosevoice.systems.protocol import Files, System
from whosevoice.systems.recogniser import Recogniser
from whosevoice.text import replacing

FORMAT_VERSION = 3
MANIFEST = "system.json"
REFERENCE_FILE = "reference.npz"
RELEASED_CALIBRATIONS_FILE = WEIGHTS / "released-calibrations.txt"

FUSION = "fusion"

_FOREIGN_MODEL = "onnx-with-metadata"
_FOREIGN_MODEL_WITHOUT_METADATA = "onnx"  # its stored vectors and calibration need the front end that made them
# These load without the files too, as they must before they are fitted, but would then give wrong ratios.
_NEVER_LEFT_OUT = {
    **dict.fromkeys(("campplus", "compact", "coded"), ("backend.npz",)),
    **dict.fromkeys((_FOREIGN_MODEL, _FOREIGN_MODEL_WITHOUT_METADATA), ("backend.npz", "model.onnx")),
}
_OTHER_KINDS = {_FOREIGN_MODEL: "campplus", _FOREIGN_MODEL_WITHOUT_METADATA: "campplus", FUSION: "mitll"}

_finding_default = threading.Lock()

log = logging.getLogger("whosevoice")


@dataclass(frozen=True)
class Fallback(Recogniser):
    """`compact`, where nobody chose it. `cause` says why the default could not be had."""

    cause: str = field(kw_only=True)


def check_chosen(recogniser: Recogniser | None, store: str | os.PathLike[str]) -> None:
    """For whatever will stay tied to a system. One failed download must not make that choice for the user."""
    if isinstance(recogniser, Fallback):
        _default.cache_clear()  # so that trying again asks the hub again
        raise ModelUnavailable(
            f"{os.fspath(store)}: it would stay tied to {recogniser.name}, which only stands in for campplus. To accept"
            f" that, give --system {recogniser.name}. For campplus: {recogniser.cause}"
        )


def chosen_name(system: str | os.PathLike[str] | None) -> str | None:
    return os.fspath(system or "") or os.environ.get("WHOSEVOICE_SYSTEM") or None


def load(system: str | os.PathLike[str] | Recogniser | None = None) -> Recogniser:
    """A name, a folder, an ONNX file or `hf:OWNER/REPO/FILE`. Only the default is ever replaced by another."""
    if isinstance(system, Recogniser):
        return system
    name = chosen_name(system)
    if name is None:
        return default()
    if name in SYSTEMS:
        return _shipped(name, os.environ.get("WHOSEVOICE_MODELS"))
    if name.startswith("hf:"):
        return _from_path(hub.fetch(hub.parse_hub_name(name)), name)
    if name.lower().endswith(".onnx") or os.path.isdir(name):  # noqa: PTH112 (never raises)
        return _from_path(Path(name), name)
    if names_a_fusion(name):
        raise ModelError(
            f"{name}: a fusion is fitted first; run `whosevoice calibrate --system {name} --data CSV|FOLDER -o NEW`"
            " and use `--system NEW`"
        )
    raise ModelError(
        f"{name}: no such system; give a folder written by `calibrate` or `train`, an .onnx file,"
        f" hf:OWNER/REPO/FILE, or one of {', '.join(SYSTEMS)}"
    )


def default() -> Recogniser:
    """`campplus`, or else a `Fallback`, with a notice."""
    with _finding_default:  # or each thread of a batch would try the download
        return _default(os.environ.get("WHOSEVOICE_MODELS"))


def names_a_fusion(name: str) -> bool:
    return "+" in name and not os.path.exists(name)  # noqa: PTH110 (never raises)


@cache
def _default(models_folder: str | None) -> Recogniser:
    try:
        return _shipped("campplus", models_folder)
    except ModelUnavailable as error:
        log.warning("Using compact, not the more accurate campplus: %s", error)
        compact = _shipped("compact", models_folder)
        return Fallback(*(getattr(compact, each.name) for each in fields(compact)), cause=str(error))


@cache
def _shipped(name: str, models_folder: str | None) -> Recogniser:
    """`models_folder` only keys the cache."""
    folders = (_read_folder(WEIGHTS / each) for each in (name, *SYSTEMS[name].lenders))
    return as_saved(ChainMap(*folders), name)


def _from_path(path: Path, name: str) -> Recogniser:
    with file_errors(name):
        found = (each.stat() for each in (sorted(filter(_is_kept, path.iterdir())) if path.is_dir() else [path]))
        stamps = tuple((each.st_ino, each.st_size, each.st_ctime_ns) for each in found)
    return _unchanged(path.resolve(), name, stamps, os.environ.get("WHOSEVOICE_MODELS"))


@lru_cache(4)
def _unchanged(path: Path, name: str, stamps: object, models_folder: str | None) -> Recogniser:
    """A system stays loaded until its files change. The last two arguments only key the cache."""
    return _from_folder(path, name) if path.is_dir() else _from_model(path, name)


def _from_model(path: Path, name: str) -> Recogniser:
    from whosevoice.systems import pretrained

    with file_errors(name):
        model = path.read_bytes()
    system = pretrained.load({pretrained.MODEL_FILE: model}, name)
    if system.fingerprint != pretrained.CAMPPLUS_FINGERPRINT:
        return Recogniser(name, _FOREIGN_MODEL, system, None)
    files = _read_folder(WEIGHTS / "campplus")
    return _with_manifest(replace(system, backend=Backend.from_bytes(files["backend.npz"])), files, name)


def is_bare_model_of(recogniser: Recogniser, fingerprint: str) -> bool:
    """Whether it is an uncalibrated model whose vectors, with its metadata ignored, have this fingerprint."""
    if recogniser.kind != _FOREIGN_MODEL or recogniser.calibration:
        return False
    from whosevoice.systems import pretrained

    return recogniser.system.fingerprint == fingerprint + pretrained.BY_METADATA


def _from_folder(folder: Path, name: str) -> Recogniser:
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"{name}: the folder has no {MANIFEST}, so `calibrate` or `train` did not write it")
    recogniser = from_files(_read_folder(folder), name)
    if recogniser.calibration and not recogniser.calibration.uses_measures:
        log.warning(
            "%s: an earlier release calibrated it, with no allowance for noise; run `calibrate` on it again", name
        )
    return recogniser


def _read_folder(folder: Path) -> dict[str, bytes]:
    with file_errors(folder):
        return {path.name: path.read_bytes() for path in filter(_is_kept, folder.iterdir())}


def _is_kept(path: Path) -> bool:
    return path.suffix in (".json", ".npz", ".onnx")


def from_files(files: Files, name: str) -> Recogniser:
    """A copy of what an earlier release shipped gives way to what ships now, if their evidence is the same."""
    saved = as_saved(files, name)
    if saved.kind in SYSTEMS and calibration_digest(files[MANIFEST]) in _released_calibrations():
        shipped = _shipped(saved.kind, os.environ.get("WHOSEVOICE_MODELS"))
        if shipped.system.fingerprint == saved.system.fingerprint:
            return replace(shipped, name=name)
    return saved


def calibration_digest(manifest: bytes) -> str:
    return hashlib.sha256(json.dumps(json.loads(manifest)["calibration"], sort_keys=True).encode()).hexdigest()[:12]


@cache
def _released_calibrations() -> frozenset[str]:
    return frozenset(RELEASED_CALIBRATIONS_FILE.read_text().split())


def as_saved(files: Files, name: str) -> Recogniser:
    try:
        manifest = json.loads(files[MANIFEST])
        if manifest["format"] > FORMAT_VERSION:
            raise ModelError(f"{name}: saved in format {manifest['format']} by a later release; upgrade whosevoice")
        kind = manifest["kind"]
        if lost := [file for file in _NEVER_LEFT_OUT.get(kind, ()) if file not in files]:
            raise ModelError(f"{name}: its file {lost[0]} is missing")
        module = SYSTEMS[_OTHER_KINDS.get(kind, kind)].module
        options = {"ignore_metadata": True} if kind == _FOREIGN_MODEL_WITHOUT_METADATA else {}
        system = with_cohort(
            importlib.import_module(f"whosevoice.systems.{module}").load(files, name, **options), files
        )
        return _with_manifest(system, files, name)
    except Error:
        raise
    except Exception as error:  # the readers of JSON, ZIP and NumPy's arrays fail in a dozen ways
        raise ModelError(f"{name}: its files are damaged or incomplete ({error!r})") from None


def _with_manifest(system: System, files: Files, name: str) -> Recogniser:
    manifest = json.loads(files[MANIFEST])
    stored = manifest["calibration"], manifest.get("plain_calibration")
    calibration, plain = (None if each is None else Calibration.from_json(each) for each in stored)
    taught, calibrated_on = (frozenset(manifest.get(key, ())) for key in ("taught", "calibrated_on"))
    reference = unpack_measured(from_npz(files[REFERENCE_FILE])) if manifest.get("is_adapted") else ()
    return Recogniser(name, manifest["kind"], system, calibration, taught, calibrated_on, reference, plain)


def to_files(recogniser: Recogniser) -> dict[str, bytes]:
    """The manifest comes last, so that a folder whose writing was cut short is not taken for a system."""
    calibration = recogniser.calibration and recogniser.calibration.to_json()
    manifest: dict[str, object] = {"format": FORMAT_VERSION, "kind": recogniser.kind, "calibration": calibration}
    manifest |= {"taught": sorted(recogniser.taught)} if recogniser.taught else {}
    manifest |= {"calibrated_on": sorted(recogniser.calibrated_on)} if recogniser.calibrated_on else {}
    if recogniser.plain_calibration:
        manifest["plain_calibration"] = recogniser.plain_calibration.to_json()
    files = recogniser.system.files()
    if recogniser.reference:
        manifest["is_adapted"], files[REFERENCE_FILE] = True, to_npz(pack_measured(recogniser.reference))
    return files | {MANIFEST: json.dumps(manifest).encode() + b"\n"}


def check_new_folder(folder: str | os.PathLike[str]) -> None:
    with file_errors(folder):
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise FileError(folder, "the folder is not empty; give a new one, so that nothing is overwritten")


def save(recogniser: Recogniser, folder: str | os.PathLike[str]) -> None:
    check_chosen(recogniser, folder)
    for name, content in to_files(recogniser).items():
        with replacing(Path(folder, name)) as file:
            file.write(content)
