"""What the readers of replies share. A reply is never trusted to have the documented shape."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from controller.errors import UserError
from policies.model.series import Series

_AMOUNT = r"(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)%s)?"
_ISO_DURATION = re.compile(f"P{_AMOUNT * 4}(?:T{_AMOUNT * 3})?" % tuple("YMWDHMS"))
_SECONDS_IN = (365 * 86_400, 30 * 86_400, 7 * 86_400, 86_400, 3600, 60, 1)


@contextmanager
def expected_shape() -> Iterator[None]:
    """The message quotes nothing from the reply, since it may be shown in a status."""
    try:
        with np.errstate(all="ignore"):  # `curves.checked` refuses what is not finite
            yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError) as error:
        raise UserError("it lacks a time or a value, or has one in an unknown form") from error


def seconds(text: str, zone: tzinfo | None) -> float:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None and zone is None:
        raise UserError("its times have no zone; give --timezone")
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def iso_duration(text: str) -> float:
    """The seconds in `PT15M` or `P1DT2H`. A month has 30 days."""
    if not (match := _ISO_DURATION.fullmatch(text)) or not any(match.groups()):
        raise ValueError("not an ISO 8601 duration")
    return sum(float(n or 0) * unit for n, unit in zip(match.groups(), _SECONDS_IN, strict=True))


def number(value: Any) -> float:
    if isinstance(value, bool):
        raise TypeError("not a number")
    return float(value)


def from_periods(periods: list[tuple[float, float, float]], between: float | None) -> Series:
    """From starts, ends and values. A gap gets the value `between`, or else the one before it."""
    edges: list[float] = []
    values: list[float] = []
    for start, end, value in sorted(set(periods)):
        if not edges:
            edges.append(start)
        elif start < edges[-1]:
            raise UserError("it has periods that overlap")
        elif start > edges[-1]:
            edges.append(start)
            values.append(values[-1] if between is None else between)
        edges.append(end)
        values.append(value)
    return Series(np.array(edges), np.array(values))
