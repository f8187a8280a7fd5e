"""Spans of time as people type them."""

import re

from whosevoice.errors import Error

_TIME = r"(?:\d+:){0,2}(?:\d+(?:\.\d*)?|\.\d+)"


def parse_span(text: str) -> tuple[float, float]:
    """The seconds that options spell as `12.5-40` or `1:05-2:00`."""
    if not (match := re.fullmatch(f"({_TIME})-({_TIME})", text.replace(" ", ""))):
        raise Error(f"{text!r} is not START-END, such as 12.5-40 or 1:05-2:00")
    start, end = (
        sum(float(part) * 60**place for place, part in enumerate(reversed(time.split(":")))) for time in match.groups()
    )
    return start, end
