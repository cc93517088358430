"""RFC 3339 times and durations such as `1h30m`, to and from seconds."""

import re
from datetime import UTC, datetime

UNIT_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86_400.0}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)(ms|s|m|h|d) ?")
_DURATION = re.compile(f"(?:{_PART.pattern})+")
_MAX_CHARACTERS = 64
# RFC 3339 has four digits for the year.
_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()


def timestamp(seconds: float) -> str:
    """Format a time. One beyond the years that can be written becomes the nearest that can."""
    moment = datetime.fromtimestamp(min(max(seconds, _EARLIEST), _LATEST), UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def micro_timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def epoch_seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError("is not an RFC 3339 time") from None
    if moment.tzinfo is None:
        raise ValueError("has no time zone")
    return moment.timestamp()


def duration(text: str) -> float:
    """Parse Go's notation, with `d` for days added, into seconds."""
    if text == "0":
        return 0.0
    if len(text) > _MAX_CHARACTERS or not _DURATION.fullmatch(text):
        raise ValueError("is not a duration with a unit (s, m, h or d)")
    return sum(float(number) * UNIT_SECONDS[unit] for number, unit in _PART.findall(text))
