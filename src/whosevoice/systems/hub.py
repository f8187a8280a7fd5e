"""Finds pretrained models: in the user's folder, in the hub's cache, or by downloading them once."""

import hashlib
import os
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import platformdirs

from whosevoice.errors import FileError, ModelError, ModelUnavailable
from whosevoice.text import replacing


@dataclass(frozen=True)
class HubFile:
    """`local_name` is what the file is called in the folder that `WHOSEVOICE_MODELS` names."""

    repository: str
    file: str
    revision: str | None = None
    local_name: str | None = None


CAMPPLUS = HubFile(
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    "campplus.onnx",
)
SEGMENTATION = HubFile(
    "onnx-community/pyannote-segmentation-3.0",
    "onnx/model.onnx",
    "733a93b6473d019a773298e08cefa686894b1854",
    "segmentation.onnx",
)


def parse_hub_name(name: str) -> HubFile:
    parts = name.removeprefix("hf:").split("/", 2)
    if len(parts) < 3 or not all(parts) or ".." in name.split("/"):
        raise ModelError(f"{name}: a model on the hub is named hf:OWNER/REPO/FILE")
    return HubFile(f"{parts[0]}/{parts[1]}", parts[2])


def cache_folder() -> Path:
    """Our own, for what can be worked out again."""
    folder = os.environ.get("WHOSEVOICE_CACHE") or platformdirs.user_cache_dir("whosevoice", appauthor=False)
    return Path(folder).expanduser()


def fetch(model: HubFile) -> Path:
    """Touches the network only if the model is not yet on this machine."""
    folder = os.environ.get("WHOSEVOICE_MODELS")
    if folder and model.local_name and (local := Path(folder, model.local_name).expanduser()).is_file():
        return local
    if not model.revision:
        return _ask_client(model)
    from huggingface_hub.constants import HF_HUB_CACHE

    # Importing the client takes a third of a short command, and its answer for a pinned revision does not change.
    key = hashlib.sha256(ascii((HF_HUB_CACHE, *astuple(model))).encode()).hexdigest()[:24]
    note = cache_folder() / f"hub-{key}.path"
    with suppress(OSError):
        if (noted := Path(os.fsdecode(note.read_bytes()))).is_file():
            return noted
    path = _ask_client(model)
    with suppress(FileError), replacing(note) as binary:
        binary.write(os.fsencode(path))
    return path


def _ask_client(model: HubFile) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # The cache comes first, or a model that is not pinned could change between two commands.
        found = try_to_load_from_cache(model.repository, model.file, revision=model.revision)
        if not isinstance(found, str):
            found = hf_hub_download(model.repository, model.file, revision=model.revision)
    except Exception as error:  # the client passes on its HTTP library's errors, which have no common base
        remedy = f", or put it in $WHOSEVOICE_MODELS as {model.local_name}" if model.local_name else ""
        raise ModelUnavailable(
            f"cannot download {model.file} from the Hugging Face repository {model.repository}"
            f" ({_cause(error)}); try again with access to the hub{remedy}"
        ) from None
    return Path(found)


def _cause(error: BaseException) -> str:
    """The client wraps most failures in one error, which only says to check the connection."""
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or error
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if (response := getattr(error, "response", None)) is not None:
        return f"the hub answered {response.status_code} {response.reason_phrase}"
    return " ".join(f"{type(error).__name__}: {error}".split())
