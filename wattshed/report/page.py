"""A report as one page that needs no other file, in the style of the simulator's."""

from collections.abc import Callable
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from simulator.report.axis import DAY
from simulator.report.chart import Chart, Layer, chart_from
from simulator.report.html import render_page
from wattshed.report import tables, wording
from wattshed.report.model import DayRow, Report
from wattshed.report.period import midnight
from wattshed.report.rounding import has_gap, notable
from wattshed.report.suggesting import observe_notes

LEAST_DAYS = 7  # on a chart, whose axis would otherwise show hours

Figure = Callable[[DayRow], float | None]


class Daily(NamedTuple):
    title: str
    chart: Chart
    lacking: list[int]  # the days whose figure is unknown, wholly or in part


def render(report: Report, caption: str = "") -> str:
    energy = _daily(
        report,
        "Energy by day",
        "kWh",
        ("Renewable", "green", lambda day: day.renewable_kwh),
        ("From the battery", "battery", lambda day: day.battery_kwh),
        ("From the grid", "grid", lambda day: day.grid_kwh),
    )
    cost = "Cost", "working", lambda day: day.cost
    carbon = "Carbon", "grid", lambda day: day.carbon_kg
    others = [
        _daily(report, "Cost of energy", report.currency or "", cost, left_out="unpriced_kwh"),
        _daily(report, "Carbon", "kg", carbon, left_out="unrated_kwh"),
        _daily(report, "Grid peak", "kW", ("Peak", "switching", _peak_kw)),
    ]
    return render_page(
        "wattshed.report",
        "accounts.html",
        report=report,
        caption=caption,
        wording=wording,
        tables=tables,
        observe_notes=observe_notes(report),
        energy=energy,
        others=[each for each in others if each.chart.layers],
        most_kwh=max((row.energy_kwh for row in report.rows), default=0.0) or 1.0,
    )


def _peak_kw(day: DayRow) -> float | None:
    return None if day.peak_watts is None else day.peak_watts / 1000


def _daily(
    report: Report, title: str, unit: str, *figures: tuple[str, str, Figure], left_out: str = ""
) -> Daily:
    """Dates are drawn as if they were UTC's, in which all days are of one length."""
    days = list(dropwhile(lambda day: not (day.counted_seconds or day.gap_seconds), report.days))
    days = days or report.days
    padding = [None] * (LEAST_DAYS - len(days))
    values: dict[str, Any] = {
        label: [figure(day) if day.counted_seconds else None for day in days] + padding
        for label, _, figure in figures
    }
    layers = [
        Layer(label, style, np.array([each or 0.0 for each in values[label]]))
        for label, style, _ in figures
    ]
    chart = chart_from(midnight(days[0].day, ZoneInfo("UTC")), DAY, unit, layers)
    drawn = [
        layer._replace(values=[each and round(each, 2) for each in values[layer.label]])
        for layer in chart.layers
    ]
    lacking = [
        index
        for index, day in enumerate(days)
        if has_gap(day) or (left_out and notable(getattr(day, left_out), day))
    ]
    return Daily(title, replace(chart, layers=drawn), lacking)
