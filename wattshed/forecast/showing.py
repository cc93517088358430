"""A forecast for the terminal, as a chart, or for other programs, as CSV."""

from datetime import UTC, datetime, tzinfo
from functools import partial

import numpy as np

from controller.forecasts import curves
from controller.forecasts.units import SYMBOLS, Quantity
from policies.model.series import Series
from policies.model.wording import span
from simulator.report.axis import round_step
from wattshed.terminal.chart import Area, TextChart
from wattshed.terminal.printer import Terminal
from wattshed.terminal.wording import watts

CSV_COLUMNS = {Quantity.POWER: "watts", Quantity.CARBON: "g_per_kwh", Quantity.PRICE: "per_kwh"}
ROUND_TO = 6  # decimals
CHART_ROWS = 12
MARGIN = 13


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


def print_chart(series: Series, quantity: Quantity, zone: tzinfo) -> None:
    """Each column is the mean over a round span of time."""
    terminal = Terminal()
    step = round_step(series.end - series.start, max(terminal.width - MARGIN - 2, 20))
    label = partial(_amount, quantity=quantity)
    plot = TextChart(series.start // step * step, step, CHART_ROWS, MARGIN, label, zone)
    for line in plot.lines([Area(curves.resampled(series, step).values)]):
        terminal.verbatim(line)
    print(f"\n{summary(series, quantity, zone)}")


def _amount(value: float, quantity: Quantity) -> str:
    if quantity is Quantity.PRICE:
        return f"{value:.3g}/kWh"
    if quantity is Quantity.CARBON:
        return f"{value:.0f} {SYMBOLS[quantity]}"
    return watts(value)
