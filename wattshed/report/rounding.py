"""Figures as a report shows them: rounded, and marked where they leave something out."""

import math
from collections.abc import Sequence

from wattshed.report.model import DayRow, Figures

UNKNOWN = "unknown"
FINE_PLACES = 3  # for amounts that would otherwise read as nothing
PARTLY = "*"
# Less is left unmentioned: the seconds of a handover, or those before a forecast is first read.
NOTABLE_GAP_SECONDS, NOTABLE_SHARE = 60.0, 0.001


def number(amount: float | None, places: int = 1) -> str:
    return adding_up([], amount, places)[0]


def adding_up(parts: Sequence[float | None], total: float | None, places: int) -> list[str]:
    """The parts and then their total, rounded so that they still add up as they are printed.

    Each part is rounded down, and those that lose the most by that are rounded up instead.
    """
    if 0 < abs(total or 0.0) < 10 ** (1 - places):
        places = FINE_PLACES
    exact = [(part or 0.0) * 10**places for part in parts]
    units, whole = [round(each) for each in exact], round((total or 0.0) * 10**places)
    if total is not None:
        units = [math.floor(each) for each in exact]
        by_loss = sorted(range(len(units)), key=lambda index: units[index] - exact[index])
        for index in by_loss[: max(whole - sum(units), 0)]:
            units[index] += 1
    return [
        UNKNOWN if amount is None else f"{each / 10**places:,.{places}f}"
        for amount, each in zip([*parts, total], [*units, whole], strict=True)
    ]


def marked(figure: str, row: Figures, left_out: str) -> str:
    return figure + PARTLY * (figure != UNKNOWN and notable(getattr(row, left_out), row))


def notable(left_out_kwh: float, row: Figures) -> bool:
    return left_out_kwh > NOTABLE_SHARE * row.grid_kwh


def has_gap(row: DayRow) -> bool:
    return row.gap_seconds >= NOTABLE_GAP_SECONDS


def measured(row: Figures) -> float | None:
    return row.measured_kwh / row.energy_kwh if row.energy_kwh else None


def percent(share: float | None) -> str:
    return "-" if share is None else f"{max(share, 0.0):.0%}"
