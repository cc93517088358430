"""OpenADR 3: a utility's events, as windows with a limit on the power drawn from the grid.

Every poll reads the whole list, so a changed event replaces itself and a deleted one is gone.
"""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any, NamedTuple

from controller.api.contract import MAX_CURTAILMENTS
from controller.api.sources import OpenAdr
from controller.errors import UserError
from controller.files import EARLIEST, LATEST
from controller.forecasts.services.replies import expected_shape, iso_duration, number, seconds
from policies.model.wording import some

LIMIT, LEVEL = "IMPORT_CAPACITY_LIMIT", "SIMPLE"
WATTS_IN = {"KW": 1e3, "W": 1.0, "MW": 1e6}
NOW = "0001-01-01"  # as a start
KEEP_BEHIND, KEEP_AHEAD = 600, 8 * 86_400
MAX_VALUES = 10_000  # in one event: three months of quarter hours
LEAST_NOTICE_SECONDS = 3600  # a window that is left out for want of room must be further off
_PLAIN_ID = re.compile(r"[A-Za-z0-9]([-\w]{0,38}[A-Za-z0-9])?", re.ASCII)
_PLAIN_TYPE = re.compile(r"[A-Z0-9_]{1,40}")


class Window(NamedTuple):
    start: float
    end: float
    limit_watts: float
    event: str  # its id, if that is fit for a name, or else a digest of it


class Events(NamedTuple):
    windows: list[Window]
    problem: str | None  # with events that may ask for less power, and are not followed
    ignored: list[str]  # the types of payload that set no limit


def read(events: Sequence[Any], spec: OpenAdr, known: Sequence[Window], now: float) -> Events:
    """An event that cannot be read keeps its `known` windows, and does not stop the others."""
    windows: list[Window] = []
    problems: list[str] = []
    ignored: set[str] = set()
    for event in events:
        name = _name(str(event["id"]))
        try:
            with expected_shape():
                found, other_types = _windows(event, name, spec, now)
        except UserError as error:
            problems.append(f"event {name} is not understood: {error}")
            found, other_types = [each for each in known if each.event == name], set()
        current = (each for each in found if each.end > now - KEEP_BEHIND)
        windows = sorted([*windows, *current])[: MAX_CURTAILMENTS + 1]
        ignored |= other_types
    if len(windows) > MAX_CURTAILMENTS and windows.pop().start < now + LEAST_NOTICE_SECONDS:
        problems.insert(0, f"only the first {MAX_CURTAILMENTS} windows are followed")
    return Events(windows, some(problems, 2) or None, sorted(ignored)[:8])


def _name(event_id: str) -> str:
    if _PLAIN_ID.fullmatch(event_id):
        return event_id
    return hashlib.sha256(event_id.encode()).hexdigest()[:12]


def _windows(event: Any, name: str, spec: OpenAdr, now: float) -> tuple[list[Window], set[str]]:
    """One event's windows around the present, and the types of its other payloads."""
    intervals = event.get("intervals") or []
    payloads = [payload for interval in intervals for payload in interval["payloads"]]
    types = {payload["type"] for payload in payloads}
    others = {each if _PLAIN_TYPE.fullmatch(each) else "others" for each in types - {LIMIT, LEVEL}}
    if types.isdisjoint({LIMIT, LEVEL}):
        return [], others
    if sum(len(payload["values"]) for payload in payloads) > MAX_VALUES:
        raise UserError(f"it has more than the limit of {MAX_VALUES:,} values")
    spans = list(_spans(event))
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    until = min(first + iso_duration(event["duration"]), LATEST) if event.get("duration") else last
    if until <= max(now - KEEP_BEHIND, first) or last <= first:
        return [], set()

    once = [
        Window(*step, name)
        for interval, (start, end) in zip(intervals, spans, strict=True)
        for payload in interval["payloads"]
        if payload["type"] in (LIMIT, LEVEL) and end > start
        for step in _steps(start, end, _limits(event, payload, spec))
    ]
    windows = _looped(_joined(once), first, last, until, now)
    return [each for each in windows if each.start < now + KEEP_AHEAD], others


def _spans(event: Any) -> Iterator[tuple[float, float]]:
    """Each interval's start and end. One with no start of its own follows the one before."""
    default, end = event.get("intervalPeriod") or {}, None
    for interval in event["intervals"]:
        own = interval.get("intervalPeriod") or {}
        written = own.get("start") or NOW
        if not written.startswith(NOW):
            start = seconds(written, UTC)
        elif end is not None:
            start = end
        elif (written := default.get("start") or own["start"]).startswith(NOW):
            # Not the time of the poll, which would move the event with each one.
            start = seconds(event.get("modificationDateTime") or event["createdDateTime"], UTC)
        else:
            start = seconds(written, UTC)
        if start < EARLIEST:
            raise ValueError("not a time")
        end = min(start + iso_duration(own.get("duration") or default["duration"]), LATEST)
        yield start, end


def _limits(event: Any, payload: Any, spec: OpenAdr) -> list[float]:
    """A payload's values in watts. Level 0, which is normal operation, is infinity."""
    values = [number(value) for value in payload["values"]]
    if not values or not all(0 <= value <= 1e12 for value in values):
        raise UserError("it has no value, or an impossible one")
    if payload["type"] == LEVEL:
        by_level: dict[float, float] = dict(enumerate([math.inf, *spec.level_watts]))
        if unknown := set(values) - by_level.keys():
            raise UserError(f"levelWatts gives no limit for SIMPLE level {max(unknown):g}")
        return [by_level[value] for value in values]
    units = {d["payloadType"]: d.get("units") for d in event.get("payloadDescriptors") or []}
    if (unit := (units.get(LIMIT) or "KW").upper()) not in WATTS_IN:
        raise UserError(f"its limit is not in {', '.join(WATTS_IN)}")
    return [value * WATTS_IN[unit] for value in values]


def _steps(start: float, end: float, limits: list[float]) -> Iterator[tuple[float, float, float]]:
    """Several values share their interval evenly."""
    step = (end - start) / len(limits)
    for index, limit in enumerate(limits):
        if limit < math.inf:
            yield start + index * step, start + (index + 1) * step, limit


def _joined(windows: list[Window]) -> list[Window]:
    joined: list[Window] = []
    for each in sorted(windows):
        if joined and (joined[-1].end, joined[-1].limit_watts) == (each.start, each.limit_watts):
            each = each._replace(start=joined.pop().start)
        joined.append(each)
    return joined


def _looped(
    once: list[Window], first: float, last: float, until: float, now: float
) -> list[Window]:
    """An event's own duration cuts its intervals short, or repeats them."""
    if [each[:2] for each in once] == [(first, last)]:
        return [once[0]._replace(end=until)]
    cycle, windows = last - first, list[Window]()
    skipped = max((now - KEEP_BEHIND - first) // cycle, 0)
    for turn in range(MAX_CURTAILMENTS + 2):
        shift = (skipped + turn) * cycle
        if first + shift >= until or len(windows) > len(once) + MAX_CURTAILMENTS:
            break
        windows += [
            each._replace(start=each.start + shift, end=min(each.end + shift, until))
            for each in once
            if each.start + shift < until
        ]
    return windows
