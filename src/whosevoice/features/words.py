"""Written text as the words that were said."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

_ASIDE = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")
_SENTENCE_END = re.compile(r"[.!?。]+(?=\s|$)")
_WORD = re.compile(r"\w(?:[^\s,;:/–—]*\w)?")


def written_utterances(lines: Iterable[str]) -> Iterator[list[str]]:
    """The words of each line or sentence, in lower case. Fillers stay; `[noise]` and `<laugh>` go."""
    for line in lines:
        text = _ASIDE.sub(" ", unicodedata.normalize("NFKC", line).casefold().replace("’", "'"))
        yield from filter(None, map(_WORD.findall, _SENTENCE_END.split(text)))
