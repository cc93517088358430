"""Durations such as `1h30m`, and RFC 3339 times."""

import re
from datetime import datetime

UNIT_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86_400.0}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)(ms|s|m|h|d) ?")
_DURATION = re.compile(f"(?:{_PART.pattern})+")
_MAX_CHARACTERS = 64


def duration(text: str) -> float:
    """Seconds, from Go's notation with `d` for days added."""
    if text == "0":
        return 0.0
    if len(text) > _MAX_CHARACTERS or not _DURATION.fullmatch(text):
        raise ValueError("is not a duration with a unit (s, m, h or d)")
    return sum(float(number) * UNIT_SECONDS[unit] for number, unit in _PART.findall(text))


def timestamp(text: str) -> float:
    """Unix seconds."""
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError("is not an RFC 3339 time") from None
    if moment.tzinfo is None:
        raise ValueError("has no time zone")
    return moment.timestamp()
