"""How users name a stream: by its SSRC, and where several share that, by its place among them."""

import re
from collections import Counter
from collections.abc import Iterable

from whosevoice.errors import Error

_NAME = re.compile(r"\s*(?:0x([0-9a-f]{1,20})|([0-9]{1,20}))(?:\.([1-9][0-9]{0,8}))?\s*", re.IGNORECASE | re.ASCII)


def split_ssrc(name: int | str) -> tuple[int, int | None]:
    """`1111` or `0x457` is every stream with that SSRC, and `1111.2` the second of them to start."""
    if not (match := _NAME.fullmatch(str(name))):
        raise Error(f"cannot read {name!r} as an SSRC; write 1111 or 0x457, or 1111.2 for the second stream with it")
    return int(match[1], 16) if match[1] else int(match[2]), int(match[3]) if match[3] else None


def parse_ssrc(name: int | str) -> int | str:
    """The one spelling of a name: a number, or text such as `1111.2`."""
    ssrc, use = split_ssrc(name)
    return f"{ssrc}.{use}" if use else ssrc


def count_uses(ssrcs: Iterable[int]) -> list[int]:
    """For a capture's streams in order, which use of its SSRC each is, from 1."""
    counts, uses = Counter[int](), []
    for ssrc in ssrcs:
        counts[ssrc] += 1
        uses.append(counts[ssrc])
    return uses


def shortest_names(ssrcs: list[int], uses: list[int]) -> list[str]:
    """What picks each of these streams from among them."""
    counts = Counter(ssrcs)
    return [f"{ssrc}.{use}" if counts[ssrc] > 1 else str(ssrc) for ssrc, use in zip(ssrcs, uses, strict=True)]
