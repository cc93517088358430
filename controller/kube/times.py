"""Times as the API writes them, to and from seconds since the epoch."""

from datetime import UTC, datetime


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def micro_timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def epoch_seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
