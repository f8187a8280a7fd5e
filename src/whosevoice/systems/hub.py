"""Finds pretrained models: in the user's folder, in the hub's cache, or by downloading them once."""

import os
from dataclasses import dataclass
from pathlib import Path

from whosevoice.errors import ModelError, ModelUnavailable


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


def fetch(model: HubFile) -> Path:
    """Touches the network only if the model is not yet on this machine."""
    folder = os.environ.get("WHOSEVOICE_MODELS")
    if folder and model.local_name and (local := Path(folder, model.local_name).expanduser()).is_file():
        return local
    import huggingface_hub.constants

    if model.revision:  # the cache's documented layout saves importing the client, which takes 0.1 s
        stored = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{model.repository.replace('/', '--')}")
        if os.path.isfile(pinned := stored / "snapshots" / model.revision / model.file):  # noqa: PTH113
            return pinned
    try:
        cached = huggingface_hub.try_to_load_from_cache(model.repository, model.file, revision=model.revision)
        if isinstance(cached, str):
            return Path(cached)
        # With no network, a download is retried for 23 s or more. This question is asked only once.
        url = huggingface_hub.hf_hub_url(model.repository, model.file, revision=model.revision)
        huggingface_hub.get_hf_file_metadata(url, timeout=10)
        path = huggingface_hub.hf_hub_download(model.repository, model.file, revision=model.revision)
    except Exception as error:  # the client passes on its HTTP library's errors, which have no common base
        remedy = f", or put it in $WHOSEVOICE_MODELS as {model.local_name}" if model.local_name else ""
        raise ModelUnavailable(
            f"cannot download {model.file} from huggingface.co/{model.repository}"
            f" ({type(error).__name__}); try again with access to the hub{remedy}"
        ) from None
    return Path(path)
