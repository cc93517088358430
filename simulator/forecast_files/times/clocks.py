"""From a wall clock's times to real ones, across the days with 23 and 25 hours."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import groupby, pairwise
from statistics import median_low


def epoch_times(moments: Sequence[datetime], zone: tzinfo) -> list[float | None]:
    """For moments in a file's order, oldest first. None stands for one that the clock skipped."""
    times: list[float | None] = []
    for day, group in groupby(moments, key=datetime.date):
        rows = list(group)
        found = _by_label(rows, zone)
        if None in found or len(set(found)) < len(found):
            found = _by_position(day, rows, zone) or found
        times += found
    return times


def _by_label(rows: Sequence[datetime], zone: tzinfo) -> list[float | None]:
    """A time in the repeated hour is summer time when it first appears, then winter time."""
    times: list[float | None] = []
    seen: set[datetime] = set()
    for moment in rows:
        if moment.tzinfo is not None:
            times.append(moment.timestamp())
            continue
        early, late = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
        times.append(None if late < early else late if moment in seen else early)
        seen.add(moment)
    return times


def _by_position(day: date, rows: Sequence[datetime], zone: tzinfo) -> list[float | None] | None:
    """Some exports count a changeover day's hours straight through, as 0 to 22 or 0 to 24."""
    start = datetime.combine(day, time(), zone).timestamp()
    length = datetime.combine(day + timedelta(days=1), time(), zone).timestamp() - start
    if length == 86_400 or len(rows) < 2 or any(row.tzinfo for row in rows):
        return None
    step = median_low((later - row).total_seconds() for row, later in pairwise(rows))
    if step * len(rows) != length or rows[0].time() != time():
        return None
    return [start + index * step for index in range(len(rows))]
