"""Times as they are spelled. This splits off the time of day; pandas knows dates and zones."""

import math
import re
from collections.abc import Sequence
from datetime import tzinfo
from enum import StrEnum
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from controller.errors import UserError
from controller.files import EARLIEST, LATEST, YEARS
from policies.model.arrays import Floats

DAY = 86_400
EXCEL_EPOCH = -25_569 * DAY  # in Unix seconds
OLDEST = EXCEL_EPOCH  # a typical year's months may come from long ago


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class AmbiguousDates(Exception):
    """The dates make as much sense with the day first as with the month first."""


# These apply once the marks between a date's parts are spaces.
_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y")
_ORDERED_FORMATS = {
    DateOrder.DAY_FIRST: ("%d %m %Y", "%d %m %y"),
    DateOrder.MONTH_FIRST: ("%m %d %Y", "%m %d %y"),
}
_TIME = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.*?)(t|,? )"
    r"(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)([:.](?P<second>[0-5]\d([.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?\(?(?P<zone>z|utc|gmt|ces?t)?((?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>\d\d)?)?\)?",
    re.ASCII,
)
_PVGIS = re.compile(r"^(\d{4})(\d\d)(\d\d):(\d\d)(\d\d)$")
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2}


def parse(texts: Sequence[str], order: DateOrder | None = None) -> pd.DataFrame:
    """By text: its `day`, its time on the `wall` clock, and that clock's `offset` from UTC.

    All are in seconds. The first two count from 1970, and are NaN unless the text is a time from
    1900 to 2099. The offset is NaN where the text names none.
    """
    parts = pd.DataFrame(map(_parts, texts), columns=["date", "clock", "offset"], dtype=object)
    codes, dates = pd.factorize(parts["date"])
    counted, is_unix = _counted_seconds(list(dates))
    day = np.fmin(counted, _midnights(list(dates), order, len(texts)))[codes]
    wall = day + parts["clock"].to_numpy(float)
    wall[(wall < OLDEST) | (wall >= LATEST)] = math.nan
    offset = np.where(is_unix[codes], 0.0, parts["offset"].to_numpy(float))
    day = np.where(np.isnan(wall), math.nan, day // DAY * DAY)
    return pd.DataFrame({"day": day, "wall": wall, "offset": offset})


def expected() -> str:
    return f"a time from {YEARS.start} to {YEARS.stop - 1}, such as 2027-06-01T06:00:00Z"


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.lower() == "utc" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        problem = f"--timezone {name!r} is not a name such as UTC or Europe/Brussels"
        raise UserError(problem) from None


def epoch_seconds(times: pd.DataFrame, zone: tzinfo, in_order: bool = True) -> Floats:
    """For parsed times. NaN stands for one that the zone's clock skipped.

    The repeated hour is summer time; if the times are `in_order`, only when it first appears.
    """
    summer = ~(times["wall"].duplicated().to_numpy() & in_order)
    local = _localised(times["wall"], zone, summer, "NaT")
    seconds = (times["wall"] - times["offset"]).fillna(pd.Series(local, times.index))
    return np.array(seconds, dtype=float)


def counted_through(times: pd.DataFrame, seconds: Floats, zone: tzinfo) -> Floats:
    """Mend the days on which clocks change, if their hours are counted as 0 to 22 or 0 to 24."""
    start = _localised(times["day"], zone, True, "shift_forward")
    end = _localised(times["day"] + DAY, zone, True, "shift_forward")
    clashes = np.isnan(seconds) | pd.Index(seconds).duplicated(keep=False)
    clashes |= (times["wall"] - times["day"] == DAY).to_numpy()  # a 25th hour
    changing = (end - start != DAY) & times["offset"].isna().to_numpy()
    mended, walls = seconds.copy(), times["wall"].to_numpy()
    for midnight in np.unique(start[clashes & changing]):
        rows = np.flatnonzero(start == midnight)
        step = (end[rows[0]] - midnight) / len(rows)
        if len(rows) > 1 and walls[rows[0]] % DAY == 0 and np.median(np.diff(walls[rows])) == step:
            mended[rows] = midnight + step * np.arange(len(rows))
    return mended


def calendar(seconds: "pd.Series[float] | Floats") -> pd.DatetimeIndex:
    return pd.to_datetime(np.asarray(seconds), unit="s")


def seconds_of(moments: pd.DatetimeIndex) -> Floats:
    return np.array((moments - pd.Timestamp(0, tz=moments.tz).as_unit("s")).total_seconds())


def _localised(walls: "pd.Series[float]", zone: tzinfo, summer: object, skipped: str) -> Floats:
    return seconds_of(calendar(walls).tz_localize(zone, summer, skipped))  # type: ignore[arg-type]


def _parts(text: str) -> tuple[str, float, float]:
    """The date as it is written, the seconds since midnight, and the offset from UTC."""
    text = _PVGIS.sub(r"\1-\2-\3 \4:\5z", " ".join(text.lower().split()))
    if not (match := _TIME.fullmatch(text)):
        return text, 0.0, math.nan
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    second = round(float((match["second"] or "0").replace(",", ".")))
    clock = 3600 * hour + 60 * int(match["minute"]) + second
    offset = 3600 * _ZONE_HOURS.get(match["zone"], math.nan)
    if match["sign"]:
        offset = 3600 * int(match["hours"]) + 60 * int(match["minutes"] or 0)
        offset *= -1 if match["sign"] == "-" else 1
    return match["date"], clock if clock <= DAY else math.nan, offset


def _counted_seconds(dates: list[str]) -> tuple[Floats, np.ndarray]:
    """Unix seconds or milliseconds, or a spreadsheet's count of days; and which are Unix times."""
    plain = (re.fullmatch(r"[0-9]{5,13}([.,][0-9]*)?", date) for date in dates)
    numbers = np.array([match[0].replace(",", ".") if match else "nan" for match in plain], float)
    serial = numbers * DAY + EXCEL_EPOCH
    minute = (serial / 60).round() * 60  # four decimals of a day are good to five seconds
    readings = [numbers, numbers / 1000, np.where(abs(minute - serial) < 5, minute, serial)]
    fits = [(each >= EARLIEST) & (each < LATEST) for each in readings]
    return np.select(fits, readings, math.nan).round(), fits[0] | fits[1]


def _spaced(date: str) -> str:
    """`20270621` as `2027 06 21`, and `21-june-27` as `21 jun 27`."""
    if date.isalpha():  # pandas reads `now` under any format
        return ""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)
    return re.sub(r"[-/., ]+|(?<=[a-z]{3})[a-z]+[-/., ]*", " ", date)


def _midnights(dates: list[str], order: DateOrder | None, rows: int) -> Floats:
    """The start of each of these distinct dates, in the `order` or else in the one they show."""
    spaced = list(map(_spaced, dates))

    def read(formats: Sequence[str]) -> Floats:
        each = (pd.to_datetime(spaced, format=layout, errors="coerce") for layout in formats)
        return np.array(np.fmin.reduce([seconds_of(moments) for moments in each]))

    if not np.isnan(plain := read(_FORMATS)).any():
        return plain
    found = {key: np.fmin(plain, read(formats)) for key, formats in _ORDERED_FORMATS.items()}
    day_first, month_first = found.values()
    if order or np.array_equal(day_first, month_first, equal_nan=True):
        return found[order or DateOrder.DAY_FIRST]
    if np.isnan(day_first).sum() != np.isnan(month_first).sum():
        return min(found.values(), key=lambda days: np.isnan(days).sum())
    if all("." in date for date in dates):  # no country writes the month first with dots
        return day_first
    # Several rows a day over several dates: those are days in a row, not one day of each month.
    for days in found.values():
        if len(dates) < rows and set(np.diff(np.unique(days))) == {DAY}:
            return days
    raise AmbiguousDates
