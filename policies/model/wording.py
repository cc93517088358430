"""Times and amounts as they appear in reasons."""

from collections.abc import Sequence
from datetime import UTC, datetime

# Nearer than this, minutes are too coarse to tell a start from a due date.
SHOW_SECONDS_WITHIN = 600


def clock(time: float, now: float) -> str:
    """A time of day in UTC, with the date unless it is today."""
    moment = datetime.fromtimestamp(time, UTC)
    layout = "%H:%M:%S" if abs(time - now) < SHOW_SECONDS_WITHIN else "%H:%M"
    if moment.date() != datetime.fromtimestamp(now, UTC).date():
        layout = f"%d %b {layout}"
    return f"{moment:{layout}} UTC"


def cores(amount: float) -> str:
    return f"{round(amount, 3):g} CPU"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
