"""Which columns of a table tell the time, and when each row's period is."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from controller.errors import UserError
from controller.forecasts.curves import YEARS
from policies.model.arrays import Floats
from simulator.forecast_files.options import DateOrder, ReadOptions
from simulator.forecast_files.times import clocks, stamps
from simulator.tables.table import Table, column_key, listed, quoted

_END = re.compile(r"(?<![a-z])(end|ending|endtime|to|until|bis|ende|fin)(?![a-z])")
_ABOUT_TIME = re.compile(r"time|date|datum|zeit|epoch|unix|period|start|from|^ts?$")
_UTC = re.compile(r"(?<![a-z])(utc|gmt)(?![a-z]|\s*[-+]\s*\d)")
_CENTRAL_EUROPE = re.compile(r"cet/cest|cest/cet|mez/mesz")


@dataclass(frozen=True, slots=True)
class Periods:
    """By row. A time is NaN if the clock skipped it, and a length if the file gives none."""

    column: str
    times: Floats
    lengths: Floats
    are_ends: bool


def time_columns(table: Table) -> list[str]:
    """Those with dates or times of day, which therefore hold no values."""

    def tells_time(name: str) -> bool:
        first = next(filter(None, table.texts(name)), "")
        counts_time = _ABOUT_TIME.search(name.lower()) and stamps.parse(first, DateOrder.DAY_FIRST)
        return stamps.is_date(first) or stamps.is_time_of_day(first) or bool(counts_time)

    return [name for name in table.columns if tells_time(name)]


def read_periods(table: Table, options: ReadOptions) -> Periods:
    names = time_columns(table)
    of_day = [n for n in names if stamps.is_time_of_day(next(filter(None, table.texts(n))))]
    dated = [name for name in names if name not in of_day]
    column = options.time_column or _time_column(table, dated)
    starts, ends = _texts(table, column, of_day, dated)

    order = options.dates or _date_order(table, column, starts)
    moments = [_moment(table, row, column, text, order) for row, text in enumerate(starts)]
    lengths = [_length(a, stamps.parse(b, order)) for a, b in zip(moments, ends, strict=True)]
    zone = _zone(table, column, moments, options)

    walls = [moment.replace(tzinfo=None) for moment in moments]
    newest_first = sum((a > b) - (a < b) for a, b in pairwise(walls)) > 0
    direction = -1 if newest_first else 1
    times = np.array(clocks.epoch_times(moments[::direction], zone), dtype=float)[::direction]
    return Periods(column, times, np.array(lengths), options.period_end or _is_end(column))


def _is_end(name: str) -> bool:
    return bool(_END.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _time_column(table: Table, dated: list[str]) -> str:
    starts = [name for name in dated if not _is_end(name)] or dated
    in_utc = [name for name in starts if _UTC.search(name.lower())]
    if len(candidates := in_utc or starts) == 1:
        return candidates[0]
    problem = "several columns hold times" if candidates else "no column holds dates"
    names = listed(candidates or table.columns)
    raise UserError(f"{table.source}: {problem}; choose with --time-column among {names}")


def _texts(
    table: Table, column: str, of_day: list[str], dated: list[str]
) -> tuple[list[str], list[str]]:
    """Each row's start and end as text; the end is empty if there is none."""
    texts = table.texts(column)
    dates = [re.sub(r"[T ]00:00(:00)?$", "", text) for text in texts]  # as a workbook has them
    if of_day and not any(":" in date for date in dates):
        dates = list(map(stamps.as_date, dates))
        clock = map(stamps.split_interval, table.texts(of_day[0]))
        pairs = [(f"{day} {a}", f"{day} {b}") for day, (a, b) in zip(dates, clock, strict=True)]
    else:
        pairs = list(map(stamps.split_interval, texts))
    starts, ends = [start for start, _ in pairs], [end for _, end in pairs]
    others = [name for name in dated if _is_end(name) and column_key(name) != column_key(column)]
    return starts, table.texts(others[0]) if len(others) == 1 and not _is_end(column) else ends


def _date_order(table: Table, column: str, texts: list[str]) -> DateOrder:
    try:
        return stamps.date_order(texts)
    except stamps.AmbiguousDates:
        problem = f"{quoted(texts[0])} could have the day or the month first"
        raise table.error(0, column, f"{problem}; give --dates day-first or month-first") from None


def _moment(table: Table, row: int, column: str, text: str, order: DateOrder) -> datetime:
    if moment := stamps.parse(text, order):
        return moment
    expected = f"a time from {YEARS.start} to {YEARS.stop - 1}, such as 2027-06-01T06:00:00Z"
    raise table.error(row, column, f"{quoted(text)} is not {expected}")


def _length(start: datetime, end: datetime | None) -> float:
    """Exports often get an end wrong where the clocks change, so one that is odd is ignored."""
    if end is None or (start.tzinfo is None) != (end.tzinfo is None) or end <= start:
        return np.nan
    return (end - start).total_seconds()


def _zone(table: Table, column: str, moments: list[datetime], options: ReadOptions) -> tzinfo:
    if zone := options.zone():
        return zone
    if _CENTRAL_EUROPE.search(column.lower()):
        return ZoneInfo("Europe/Brussels")
    bare = next((row for row, moment in enumerate(moments) if moment.tzinfo is None), None)
    if bare is None or _UTC.search(column.lower()):
        return UTC
    problem = f"{quoted(table.texts(column)[bare])} has no time zone"
    raise table.error(bare, column, f"{problem}; give --timezone, such as UTC or Europe/Brussels")
