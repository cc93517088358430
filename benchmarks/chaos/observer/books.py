"""The accounts add up: no second is counted twice, and what is counted is what machines drew.

Each save is judged by what it adds to a day. Which seconds it covers is not stored, so its energy
must lie between that of as many of the thriftiest and of the hungriest seconds since the last one.
"""

import base64
import gzip
import json
import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

JOULES_PER_KWH = 3.6e6
LAG_SECONDS = 5.0  # from the last second that a save counts, until it is written
MODEL_ERROR = 0.05  # the operator hears of each start, end and boot a moment late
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


def miscounts(changes, watts_at, began, seen):
    """Yields each violation, and counts in `seen` what could have been one."""
    stored = {}  # each day, and when it last changed
    for revision, _, month in changes:
        if not isinstance(month, Month):
            continue
        for date, day in month.days.items():
            before, since = stored.get(date, (Day(), began))
            if day == before:
                continue
            stored[date] = day, month.written_at
            added = Day(*(new - old for new, old in zip(day, before, strict=True)))
            seen["saves of the accounts"] += 1
            seen["seconds in the accounts"] += added.seconds
            times = range(int(since - LAG_SECONDS), int(month.written_at) + 1)
            if fault := _wrong_with(added, sorted(watts_at(at + 0.5) for at in times)):
                yield f"at {revision}: the accounts of {date} {fault}"
        counted, passed = sum(day.seconds for day, _ in stored.values()), month.written_at - began
        if counted > passed + LAG_SECONDS:
            yield f"at {revision}: the accounts hold {counted:.0f} s of a run of {passed:.0f} s"


def _wrong_with(added, watts):
    """`watts` has the true draw of each second that may have been counted, in rising order."""
    if min(added) < -1e-3:
        return "shrank"
    if added.seconds > len(watts):
        return f"grew by {added.seconds:.0f} s in {len(watts)} s"
    least = 0 if added.measured_joules > 1 else sum(watts[: math.floor(added.seconds)])
    most = sum(watts[::-1][: math.ceil(added.seconds)])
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
