"""Figures as a table shows them."""

import math
from collections.abc import Sequence

UNKNOWN = "unknown"
FINE_PLACES = 3  # for amounts that would otherwise read as nothing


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
