"""A forecast for the terminal, as a chart, or for other programs, as CSV."""

from datetime import UTC, datetime, tzinfo

import numpy as np

from controller.forecasts import curves
from controller.forecasts.units import SYMBOLS, Quantity
from policies.model.arrays import Floats
from policies.model.series import Series
from policies.model.wording import span

CSV_COLUMNS = {Quantity.POWER: "watts", Quantity.CARBON: "g_per_kwh", Quantity.PRICE: "per_kwh"}
ROUND_TO = 6  # decimals
BLOCKS = " ▁▂▃▄▅▆▇█"
CHART_ROWS = 12
MARGIN = 11
# A column of the chart, and the distance between labels, is one of these spans.
ROUND_SECONDS = [
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720)),
    *(86_400 * days for days in (1, 2, 4, 7, 14, 28, 56, 112, 364, 3640, 36_400)),
]


def stamp(seconds: float) -> str:
    """RFC 3339 in UTC, with a fraction only where there is one."""
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def as_csv(series: Series, quantity: Quantity) -> str:
    rows = (
        f"{stamp(time)},{np.format_float_positional(value, ROUND_TO, trim='-')}"
        for time, value in curves.points(series)
    )
    return "\n".join([f"time,{CSV_COLUMNS[quantity]}", *rows])


def summary(series: Series, quantity: Quantity, zone: tzinfo = UTC) -> str:
    def local(seconds: float) -> str:
        return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M %Z}"

    steps = np.diff(series.edges)
    usual = f"{'' if np.ptp(steps) == 0 else 'about '}{span(float(np.median(steps)))}"
    area = float(series.values @ steps)
    peak = (
        f"{_amount(series.values.max(), quantity)} at {local(series.edges[series.values.argmax()])}"
    )
    mean = _amount(area / steps.sum(), quantity)
    if quantity is Quantity.POWER:
        figures = f"energy {_amount(area / 3600, quantity)}h, mean {mean}, peak {peak}"
    else:
        figures = f"lowest {_amount(series.values.min(), quantity)}, mean {mean}, highest {peak}"
    period = f"{local(series.start)} to {local(series.end)}"
    return f"{period}, {len(steps):,} steps of {usual}\n{figures}"


def chart(series: Series, quantity: Quantity, width: int, zone: tzinfo = UTC) -> str:
    """Each column is the mean over a round span of time."""
    length, columns = series.end - series.start, max(width - MARGIN - 4, 20)
    step = next(seconds for seconds in ROUND_SECONDS if length / seconds <= columns)
    means = curves.resampled(series, step).values
    low, high = min(means.min(), 0.0), max(means.max(), 0.0)
    eighths = np.rint((means - low) / (high - low or 1) * CHART_ROWS * 8).astype(int)

    lines = []
    for row in reversed(range(CHART_ROWS)):
        level = low + (high - low) * (row + 1) / CHART_ROWS
        label = _amount(level, quantity) if (row + 1) % 4 == 0 else ""
        bars = "".join(BLOCKS[filled] for filled in np.clip(eighths - row * 8, 0, 8))
        lines.append(f"{label:>{MARGIN}} {'┤' if label else '│'}{bars}".rstrip())
    axis, labels = time_axis((series.start // step + np.arange(len(means))) * step, step, zone)
    lines.append(f"{_amount(low, quantity):>{MARGIN}} └{axis}")
    lines += [f"{'':>{MARGIN}}  {line}".rstrip() for line in labels if line.strip()]
    return "\n".join(lines)


def time_axis(starts: Floats, step: int, zone: tzinfo) -> tuple[str, list[str]]:
    """The axis with its ticks, a line of times of day, and a line of dates."""
    every = next((seconds for seconds in ROUND_SECONDS if seconds >= 9 * step), 10 * step)
    axis, clocks, dates, last_date = "", "", "", ""
    for column, start in enumerate(starts.tolist()):
        offset = (
            datetime.fromtimestamp(start, zone).utcoffset() or UTC.utcoffset(None)
        ).total_seconds()
        until_tick = -(start + offset) % every
        if until_tick >= step or column + 9 > len(starts) + 4:
            axis += "─"
            continue
        axis += "┬"
        moment = datetime.fromtimestamp(start + until_tick, zone)
        if every < 86_400:
            clocks = clocks.ljust(column) + f"{moment:%H:%M:%S}"[: 8 if every < 60 else 5]
        date = f"{moment:%b %Y}" if every >= 56 * 86_400 else f"{moment.day} {moment:%b}"
        if date != last_date:
            dates, last_date = dates.ljust(column) + date, date
    return axis, [clocks, dates]


def _amount(value: float, quantity: Quantity) -> str:
    if quantity is Quantity.PRICE:
        return f"{value:.3g}/kWh"
    if quantity is Quantity.CARBON:
        return f"{value:.0f} {SYMBOLS[quantity]}"
    thousands = min(max(int(np.log10(max(value, 1))) // 3, 0), 4)
    return f"{value / 1000**thousands:.4g} {' kMGT'[thousands].strip()}W"
