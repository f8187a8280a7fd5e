"""English phones and words, from pocketsphinx and the models in its wheel."""

import importlib.util
import threading
from functools import cache
from typing import Any

import numpy as np

from whosevoice.types import Floats

INSTALL = 'in a checkout, run: pip install ".[phones]"'
PAUSE = "SIL"

_LEVEL = 1500  # of 16-bit samples, as the models' own training speech roughly has it
_SETTINGS: dict[str, dict[str, Any]] = {
    # No grammar, so that the phones follow the speaker and not the language. Every second frame is scored.
    "phones": {"lm": None, "dict": None, "ds": 2},
    "words": {"fwdflat": False, "bestpath": False, "maxhmmpf": 3000, "maxwpf": 10, "beam": 1e-40, "pbeam": 1e-40},
}
_lock = threading.Lock()  # a decoder has state, and holds the GIL anyway


def is_installed() -> bool:
    return importlib.util.find_spec("pocketsphinx") is not None


def phones(samples: Floats) -> list[str]:
    """Noises count as pauses, and a run of pauses as one."""
    found = [PAUSE if each.startswith("+") else each for each in _decode("phones", samples)]
    return [each for each, before in zip(found, ["", *found], strict=False) if not each == before == PAUSE]


def utterances(samples: Floats) -> list[list[str]]:
    """The words between pauses."""
    found: list[list[str]] = [[]]
    for word in _decode("words", samples):
        if word[0] in "<[":
            found.append([])
        else:
            found[-1].append(word.partition("(")[0])  # "and(2)" is a second pronunciation
    return [each for each in found if each]


def _decode(kind: str, samples: Floats) -> list[str]:
    """`samples` are at 16 kHz."""
    pcm = (samples * (_LEVEL / (samples.std() + 1e-9))).clip(-32768, 32767).astype(np.int16)
    with _lock:
        decoder = _decoder(kind)
        decoder.reinit_feat()  # or the noise of the last recording would be taken out of this one
        decoder.start_utt()
        decoder.process_raw(pcm.tobytes(), full_utt=True)
        decoder.end_utt()
        return [segment.word for segment in decoder.seg() or ()]


@cache
def _decoder(kind: str) -> Any:
    from pocketsphinx import Decoder

    decoder = Decoder(loglevel="FATAL", **_SETTINGS[kind])
    if kind == "phones":
        decoder.add_allphone_file(kind, None)
        decoder.activate_search(kind)
    return decoder
