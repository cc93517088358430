"""Amounts and times for a person at a terminal."""

import time

from policies.model.wording import clock, span

DAY_SECONDS = 86_400


def watts(amount: float) -> str:
    for unit, size in (("TW", 1e12), ("GW", 1e9), ("MW", 1e6), ("kW", 1e3)):
        if abs(amount) >= size:
            return f"{round(amount / size, 2):g} {unit}"
    return f"{amount:.0f} W"


def length(seconds: float) -> str:
    return span(seconds) if seconds < 3 * DAY_SECONDS else f"{seconds / DAY_SECONDS:.0f} days"


def relative(moment: float) -> str:
    ahead = moment - time.time()
    return f"in {length(ahead)}" if ahead > 0 else f"{length(-ahead)} ago"


def when(moment: float) -> str:
    """Such as `11:20 UTC (in 35 min)`. Reasons are written in UTC, so this is too."""
    return f"{clock(moment, time.time())} ({relative(moment)})"


def sentence(text: str) -> str:
    """With a full stop, and a capital unless it begins with a name, whose case matters."""
    first = text.partition(" ")[0]
    opening = first.capitalize() if first.isalpha() and first.islower() else first
    return opening + text[len(first) :] + ("" if text.endswith((".", "?")) else ".")
