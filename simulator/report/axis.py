"""The time axis of every chart, on a page or in a terminal."""

import math
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

DAY = 86_400
# A chart's column, and the distance between its labels, is one of these spans.
ROUND_SECONDS = [
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720)),
    *(DAY * days for days in (1, 2, 4, 7, 14, 28, 56, 112, 364, 3640, 36_400)),
]


class Tick(NamedTuple):
    percent: float  # of the axis
    label: str


def round_step(seconds: float, most_steps: int) -> int:
    """The shortest round span of which `most_steps` cover `seconds`."""
    return next((step for step in ROUND_SECONDS if seconds <= step * most_steps), ROUND_SECONDS[-1])


def time_ticks(start: float, seconds: float, most: int, zone: tzinfo = UTC) -> list[Tick]:
    """Ticks at round times on the zone's clock."""
    apart = round_step(seconds, most)
    first = datetime.fromtimestamp(start, zone)
    midnight = datetime.combine(first, time(), zone)
    aligned_to = min(apart, DAY)
    offset = math.ceil((first - midnight).total_seconds() / aligned_to) * aligned_to
    ticks = []
    for index in range(most):
        moment = midnight + timedelta(seconds=offset + index * apart)
        if (share := (moment.timestamp() - start) / seconds) < 1:
            ticks.append(Tick(round(100 * share, 2), _label(moment, apart, seconds)))
    return ticks


def _label(moment: datetime, apart: int, seconds: float) -> str:
    if apart >= 56 * DAY:
        return f"{moment:%b %Y}"
    if apart >= 7 * DAY:
        return f"{moment.day} {moment:%b}"
    if seconds > DAY and moment.time() == time():
        return f"{moment:%a} {moment.day}"
    return f"{moment:%H:%M:%S}" if apart < 60 else f"{moment:%H:%M}"
