"""The accounts add up: no second is counted twice, and what is counted is what machines drew.

Each save is judged by what it adds to a day. Which seconds it covers is not stored, so its energy
must lie between that of as many of the thriftiest and of the hungriest seconds since the last one.
The saves that have no gap are also compared with the machines' energy directly, in sum.
"""

import base64
import gzip
import json
import math
from dataclasses import dataclass
from datetime import datetime
from heapq import nlargest, nsmallest
from statistics import fmean
from typing import NamedTuple

JOULES_PER_KWH = 3.6e6
LAG_SECONDS = 5  # from the last second that a save counts, until it is written
# A fault can keep the operator's view this far behind a machine, or its orders this far ahead.
VIEW_SECONDS = 30.0
# In sum such errors must stay within this share, once there are enough seconds to tell.
MODEL_ERROR, ENOUGH_SECONDS = 0.1, 180.0
# But power counts from when it is ordered until its end is confirmed, and here nodes switch every
# few seconds through failing BMCs. So the sum runs high: by 1 to 17% in short runs.
MOST_OVER = 0.25
ADDITIVE = ("energy_kwh", "grid_kwh", "renewable_kwh", "cost", "due_dates_met", "due_dates_missed")


class Day(NamedTuple):
    seconds: float = 0.0
    modelled_joules: float = 0.0
    measured_joules: float = 0.0  # these come only from meters that lie


@dataclass(frozen=True)
class Month:
    written_at: float  # by the API server's clock
    days: dict[str, Day]


def read_month(raw):
    days = {}
    for key, packed in raw["binaryData"].items():
        day = json.loads(gzip.decompress(base64.b64decode(packed)))
        energy, measured = (
            sum(usage.get(figure, 0) for _, usage in day.get("rows", ())) * JOULES_PER_KWH
            for figure in ("energy_kwh", "measured_kwh")
        )
        days[key.partition(".")[0]] = Day(day.get("seconds", 0), energy - measured, measured)
    written = max(each["time"] for each in raw["metadata"]["managedFields"])
    return Month(datetime.fromisoformat(written).timestamp(), days)


def miscounts(changes, truth, began, seen):
    """Yields each violation, and counts in `seen` what could have been one."""
    stored = {}  # each day, and when it last changed
    gapless = booked = drawn = 0.0
    for revision, _, month in changes:
        if not isinstance(month, Month):
            continue
        now = int(month.written_at)
        for date, day in month.days.items():
            before, since = stored.get(date, (Day(), int(began)))
            if day == before:
                continue
            stored[date] = day, now
            added = Day(*(new - old for new, old in zip(day, before, strict=True)))
            seen["seconds in the accounts"] += added.seconds
            times = range(since - LAG_SECONDS, now + 1)
            if fault := _wrong_with(added, [truth.watts_around(at, VIEW_SECONDS) for at in times]):
                yield f"at {revision}: the accounts of {date} {fault}"
            if abs(now - since - added.seconds) < 2 < added.seconds and added.measured_joules < 1:
                gapless, booked = gapless + added.seconds, booked + added.modelled_joules
                drawn += added.seconds * fmean(truth.watts_at(at) for at in range(since, now))
        counted, passed = sum(day.seconds for day, _ in stored.values()), now - began
        if counted > passed + LAG_SECONDS:
            yield f"at {revision}: the accounts hold {counted:.0f} s of a run of {passed:.0f} s"
    seen["kJ booked without a gap"] += booked / 1000
    seen["kJ drawn meanwhile"] += drawn / 1000
    if gapless >= ENOUGH_SECONDS and not 1 - MODEL_ERROR <= booked / drawn <= 1 + MOST_OVER:
        yield f"in sum: the accounts hold {booked:.0f} J where the machines drew {drawn:.0f} J"


def _wrong_with(added, watts):
    """`watts` has the least and the most draw of each second that may have been counted."""
    if min(added) < -1e-3:
        return "shrank"
    if added.seconds > len(watts):
        return f"grew by {added.seconds:.0f} s in {len(watts)} s"
    lows, highs = zip(*watts, strict=True)
    least = 0 if added.measured_joules > 1 else sum(nsmallest(math.floor(added.seconds), lows))
    most = sum(nlargest(math.ceil(added.seconds), highs))
    if not least * (1 - MODEL_ERROR) - 1 <= added.modelled_joules <= most * (1 + MODEL_ERROR) + 1:
        booked = f"{added.modelled_joules:.0f} J for {added.seconds:.0f} s"
        return f"grew by {booked}, in which the machines drew {least:.0f} to {most:.0f} J"
    return None


def misreports(report, changes):
    """Yields where `wattshed report -o json` disagrees with itself, or with what is stored."""
    total = report["total"]
    for part in ("rows", "days", "envelopes"):
        for figure in ADDITIVE:
            summed, whole = sum(each[figure] or 0 for each in report[part]), total[figure] or 0
            if not math.isclose(summed, whole, rel_tol=1e-6, abs_tol=1e-9):
                yield f"the report's {part} have {summed:g} {figure}, and its total {whole:g}"
    months = {uid: month for _, uid, month in changes if isinstance(month, Month)}
    days = [day for month in months.values() for day in month.days.values()]
    kwh = sum(day.modelled_joules + day.measured_joules for day in days) / JOULES_PER_KWH
    if not math.isclose(kwh, total["energy_kwh"], rel_tol=1e-6):
        yield f"the report has {total['energy_kwh']:g} kWh of the {kwh:g} that are stored"
