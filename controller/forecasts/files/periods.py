"""Which columns of a table tell the time, and when each row's period is."""

import logging
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from controller.errors import UserError
from controller.files import EARLIEST, listed, quoted
from controller.forecasts.files.options import ReadOptions
from controller.forecasts.units import unit_in
from controller.tables import times
from controller.tables.table import Table, column_key
from controller.tables.times import DateOrder
from policies.model.arrays import Floats

log = logging.getLogger(__name__)

_END = re.compile(r"(?<![a-z])(end|ending|endtime|to|until|bis|ende|fin)(?![a-z])")
_ABOUT_TIME = re.compile(r"time|date|datum|zeit|epoch|unix|period|start|from|^ts?$|^column 1$")
_UTC = re.compile(r"(?<![a-z])(utc|gmt)(?![a-z]|\s*[-+]\s*\d)")
_CENTRAL_EUROPE = re.compile(r"cet/cest|cest/cet|mez/mesz")
_PART = re.compile(r"(year|month|day|hour|minute)( ending)?( [\[(].*)?")
_CLOCK = r"\d\d?(?::\d\d(?::\d\d)?(?:\s*[ap]m)?|\.\d\d\s*[ap]m)"
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)
_MIDNIGHT = re.compile(r"0?0:00(:00)?")
# Where a date precedes it, `06:00-07:00` is a time and its offset.
_INTERVAL = re.compile(
    r"\s(?:-|to)\s|\N{EN DASH}|(?<=[\dZ])/(?=\d{4}-)|(?:(?<=^\d:\d\d)|(?<=^\d\d:\d\d))-"
)


@dataclass(frozen=True, slots=True)
class Periods:
    """By row. A time is NaN if the clock skipped it, and a length if the file gives none."""

    column: str
    times: Floats
    lengths: Floats
    are_ends: bool


@dataclass(frozen=True, slots=True)
class TimeColumns:
    dated: list[str]
    of_day: list[str]
    parts: dict[str, str]  # the columns of whole numbers, by `year`, `month`, `day` and so on

    def __contains__(self, name: str) -> bool:
        return name in self.dated or name in self.of_day or name in self.parts.values()


def time_columns(table: Table) -> TimeColumns:
    """Judged by each column's first cell."""
    firsts = [_ends(next(filter(None, table.texts(name)), ""))[0] for name in table.columns]
    by_order = [times.parse(firsts, order)["wall"].notna() for order in DateOrder]
    found = TimeColumns([], [], {})
    for name, first, *reads in zip(table.columns, firsts, *by_order, strict=True):
        is_number = re.fullmatch(r"\d+([.,]\d*)?", first)
        if _TIME_OF_DAY.fullmatch(first):
            found.of_day.append(name)
        elif any(reads) and (not is_number or _ABOUT_TIME.search(name.lower())):
            found.dated.append(name)
        elif is_number and not unit_in(name) and (part := _PART.fullmatch(name.lower())):
            found.parts[part[1]] = name
    return found


def read_periods(table: Table, columns: TimeColumns, options: ReadOptions) -> Periods:
    year = options.year or datetime.now(UTC).year
    column, dates = _dates(table, columns, options, year)
    starts, ends, are_ends = _with_times_of_day(
        table, columns, dates, options.period_end or _is_end(column)
    )
    named_ends = [n for n in columns.dated if _is_end(n) and column_key(n) != column_key(column)]
    if len(named_ends) == 1 and not _is_end(column):
        ends = table.texts(named_ends[0])
    try:
        first = times.parse(starts, options.dates)
    except times.AmbiguousDates:
        problem = f"{quoted(starts[0])} could have the day or the month first"
        raise table.error(0, column, f"{problem}; give --dates day-first or month-first") from None
    if (unread := first["wall"].isna().to_numpy()).any():
        row = unread.argmax()
        raise table.error(row, column, f"{quoted(starts[row])} is not {times.expected()}")
    lengths = _lengths(first, starts, ends, options.dates)
    first = _in_one_year(table, first, year)
    table.require(column, first["wall"].to_numpy() >= EARLIEST, f"is not {times.expected()}")

    zone = _zone(table, column, columns, first, options)
    direction = -1 if np.sign(np.diff(first["wall"])).sum() < 0 else 1  # newest first
    rising = first.iloc[::direction]
    seconds = times.counted_through(rising, times.epoch_seconds(rising, zone), zone)
    return Periods(column, seconds[::direction], lengths, are_ends)


def _is_end(name: str) -> bool:
    return bool(_END.search(_words(name)))


def _in_utc(name: str) -> bool:
    return bool(_UTC.search(_words(name)))


def _words(name: str) -> str:
    """`HourUTC` as `hour utc`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _ends(text: str) -> tuple[str, str]:
    """The start, and the end or nothing. An end without a date gets the start's."""
    start, end, *_ = map(str.strip, (*_INTERVAL.split(text, maxsplit=1), ""))
    return start, _TIME_OF_DAY.sub(end, start, count=1) if _TIME_OF_DAY.fullmatch(end) else end


def _dates(
    table: Table, columns: TimeColumns, options: ReadOptions, year: int
) -> tuple[str, list[str]]:
    """The column that dates the rows, and each row's date, which may include its time."""
    starts = [name for name in columns.dated if not _is_end(name)] or columns.dated
    candidates = [name for name in starts if _in_utc(name)] or starts
    if options.time_column or len(candidates) == 1:
        column = options.time_column or candidates[0]
        return column, table.texts(column)
    if not candidates and columns.parts.keys() >= {"month", "day"}:
        if "year" not in columns.parts:
            log.warning("%s: names no year, so it is laid on %d; see --year", table.source, year)
        parts = (columns.parts.get(part, part) for part in ("year", "month", "day"))
        cells = zip(*(table.texts(name, str(year)) for name in parts), strict=True)
        return columns.parts["day"], list(map("-".join, cells))
    problem = "several columns hold times" if candidates else "no column holds dates"
    names = listed(candidates or table.columns)
    raise UserError(f"{table.source}: {problem}; choose with --time-column among {names}")


def _with_times_of_day(
    table: Table, columns: TimeColumns, dates: list[str], are_ends: bool
) -> tuple[list[str], list[str], bool]:
    """Each row's time and its end, if any, as text; and whether the times are ends themselves."""
    days = [re.sub(r"[T ]00:00(:00)?$", "", text) for text in dates]  # as a workbook has them
    if not (columns.of_day or "hour" in columns.parts) or any(":" in day for day in days):
        pairs = list(map(_ends, dates))
    else:
        clocks, are_ends = _clocks(table, columns, are_ends)
        by_day = zip(days, map(_ends, clocks), strict=True)
        pairs = [(f"{day} {start}", end and f"{day} {end}") for day, (start, end) in by_day]
    return [start for start, _ in pairs], [end for _, end in pairs], are_ends


def _clocks(table: Table, columns: TimeColumns, are_ends: bool) -> tuple[list[str], bool]:
    """The times of day, and whether they are ends, as they are if a day runs from 1 to 24."""
    if columns.of_day:
        name = min(columns.of_day, key=_is_end)
        clocks = table.texts(name)
        hours_seen = {clock.partition(":")[0].lstrip("0") for clock in clocks}
        to_24 = {"1", "24"} <= hours_seen and not any(map(_MIDNIGHT.fullmatch, clocks))
        return clocks, are_ends or _is_end(name) or to_24
    hour, minute = columns.parts["hour"], columns.parts.get("minute", "minute")
    hours, minutes = table.numbers(hour), table.numbers(minute, 0)
    if hours.min() >= 1 and (hours.max() >= 24 or _is_end(hour)):
        # Made into starts, which can be placed on the days when the clocks change.
        hours, are_ends = hours - 1, False
        minutes = minutes - minutes.min() if minutes.max() == 60 else minutes
    return [f"{h:g}:{m:02g}" for h, m in zip(hours, minutes, strict=True)], are_ends


def _lengths(
    found: pd.DataFrame, starts: list[str], ends: list[str], order: DateOrder | None
) -> Floats:
    """Exports often get an end wrong where the clocks change, so one that is odd is ignored."""
    if not any(ends):
        return np.full(len(found), np.nan)
    order = order or next(each for each in DateOrder if times.parse(starts, each).equals(found))
    gone = times.parse(ends, order) - found
    lengths = gone["wall"] - gone["offset"].mask(found["offset"].isna(), 0)
    return np.array(lengths.where(lengths > 0))


def _in_one_year(table: Table, found: pd.DataFrame, year: int) -> pd.DataFrame:
    """Lay a typical year, whose months follow each other but come from different years, on one."""
    days = times.calendar(found["day"])
    months = set(zip(days.month, days.year, strict=True))
    if days.year.nunique() < 2 or len(months) > days.month.nunique():
        return found
    parts = pd.DataFrame({"year": year, "month": days.month, "day": days.day})
    moved = times.seconds_of(pd.DatetimeIndex(pd.to_datetime(parts, errors="coerce")))
    steps = np.diff(moved)
    if not np.all((steps >= 0) & (steps <= 2 * times.DAY)):  # it has no 29 February
        return found
    log.warning("%s: is a typical year, so it is laid on %d; see --year", table.source, year)
    return found.assign(day=moved, wall=found["wall"] - found["day"] + moved)


def _zone(
    table: Table, column: str, columns: TimeColumns, found: pd.DataFrame, options: ReadOptions
) -> tzinfo:
    """Beside a column in UTC, --timezone is about the column of local times."""
    has_local = any(not _in_utc(name) and not _is_end(name) for name in columns.dated)
    if (zone := options.zone()) and not (has_local and _in_utc(column)):
        return zone
    if _CENTRAL_EUROPE.search(column.lower()):
        return ZoneInfo("Europe/Brussels")
    if not _in_utc(column):
        advice = "has no time zone; give --timezone, such as UTC or Europe/Brussels"
        table.require(column, found["offset"].notna().to_numpy(), advice)
    return UTC
