"""What each part of the report shows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from policies.model.envelope import Objective
from simulator.compare.comparison import Comparison
from simulator.compare.figures import Figure, change, signed_percent
from simulator.replay.result import JobOutcome
from simulator.replay.summary import lateness_s, wait_s
from simulator.report.chart import Chart, Layer, chart
from simulator.scenario.model import rows_at

HOUR = 3600
# Each band's label, and the most seconds that fall in it.
WAITS = {
    "Up to 5 min": 300,
    "To 1 h": HOUR,
    "To 4 h": 4 * HOUR,
    "To 12 h": 12 * HOUR,
    "Longer": math.inf,
}
LATENESS = {
    "On time": 0,
    "Up to 15 min": 900,
    "To 1 h": HOUR,
    "To 4 h": 4 * HOUR,
    "Later": math.inf,
}


class Card(NamedTuple):
    label: str
    value: str
    unit: str
    difference: str
    verdict: str  # better, worse or same
    baseline: str


class Band(NamedTuple):
    label: str
    jobs: int
    baseline_jobs: int


def card(comparison: Comparison, figure: Figure) -> Card:
    ours = comparison.figure(comparison.subject, figure.key)
    theirs = comparison.figure(comparison.baseline, figure.key)
    if figure.unit == "%":
        difference, gains = f"{(ours - theirs) * 100:+.2f} pt", ours > theirs
    elif figure.unit == "°C":
        difference, gains = f"{ours - theirs:+.1f} °C", ours < theirs
    else:
        difference, gains = signed_percent(change(ours, theirs)) or "more", ours < theirs
    verdict = "better" if gains else "worse"
    if figure.text(ours) == figure.text(theirs):
        difference, verdict = "same", "same"
    unit = figure.unit.strip("%")
    difference = difference.replace("-", "\N{MINUS SIGN}")
    return Card(figure.label, figure.text(ours), unit, difference, verdict, figure.text(theirs))


def power_chart(comparison: Comparison) -> Chart:
    ours = comparison.results[comparison.subject].timeline
    theirs = comparison.results[comparison.baseline].timeline
    limit = comparison.scenario.grid_limits()
    renewable = np.minimum(ours.draw_watts, ours.renewable_watts)
    battery = (ours.draw_watts - renewable - ours.grid_watts).round(6)
    within = np.minimum(ours.grid_watts, limit)
    layers = [
        Layer("Renewable supply", "supply", ours.renewable_watts, "area"),
        Layer("Drawn from renewables", "green", renewable),
        Layer("From the battery", "battery", battery),
        Layer("From the grid", "grid", within),
        Layer("Over the grid limit", "over", ours.grid_watts - within),
        *_baseline(comparison, Layer("draw", "baseline", theirs.draw_watts, "line")),
    ]
    scale, unit = (1000, "kW") if ours.draw_watts.max() >= 1000 else (1, "W")
    scaled = [layer._replace(values=layer.values / scale) for layer in layers]
    windows = (each.window for each in comparison.scenario.curtailments)
    return chart(comparison.scenario, unit, scaled).curtailed(windows)


def rate_chart(comparison: Comparison) -> Chart | None:
    """The carbon intensity or the price, if that is the objective."""
    scenario, supply = comparison.scenario, comparison.scenario.supply
    label, unit, rates = {
        Objective.CARBON: ("Carbon intensity of the grid", "g/kWh", supply.carbon_g_per_kwh),
        Objective.COST: ("Price of grid energy", "per kWh", supply.price_per_kwh),
    }.get(scenario.objective, ("", "", None))
    if rates is None:
        return None
    by_step = rates[rows_at(supply.times_s, scenario.step_times_s)]
    return chart(scenario, unit, [Layer(label, "grid", by_step, "area")])


def node_chart(comparison: Comparison) -> Chart:
    ours = comparison.results[comparison.subject].timeline
    theirs = comparison.results[comparison.baseline].timeline
    layers = [
        Layer("Running pods", "working", ours.nodes_working),
        Layer("On and empty", "empty", ours.nodes_on - ours.nodes_working),
        Layer("Booting or stopping", "switching", ours.nodes_booting + ours.nodes_stopping),
        Layer("Off", "off", ours.nodes_off),
        *_baseline(comparison, Layer("nodes on", "baseline", theirs.nodes_on, "line")),
    ]
    return chart(comparison.scenario, "nodes", layers)


def job_chart(comparison: Comparison) -> Chart:
    ours = comparison.results[comparison.subject].timeline
    theirs = comparison.results[comparison.baseline].timeline
    layers = [
        Layer("Running", "working", ours.jobs_running),
        Layer("Waiting", "empty", ours.jobs_waiting),
        *_baseline(comparison, Layer("jobs running", "baseline", theirs.jobs_running, "line")),
    ]
    return chart(comparison.scenario, "jobs", layers)


def job_bands(comparison: Comparison) -> dict[str, list[Band]]:
    """By title, leaving out those that no job falls in."""
    every = {
        "Wait before the first start": _bands(comparison, WAITS, wait_s),
        "Lateness": _bands(comparison, LATENESS, lateness_s),
    }
    return {title: bands for title, bands in every.items() if any(band.jobs for band in bands)}


def _bands(
    comparison: Comparison,
    bands: dict[str, float],
    measure: Callable[[JobOutcome, float], float | None],
) -> list[Band]:
    counts = []
    for policy in (comparison.subject, comparison.baseline):
        seconds = [
            measure(job, comparison.scenario.end_s) for job in comparison.results[policy].jobs
        ]
        falls_in = np.searchsorted(list(bands.values()), [s for s in seconds if s is not None])
        counts.append(np.bincount(falls_in, minlength=len(bands)).tolist())
    return [Band(*row) for row in zip(bands, *counts, strict=True)]


def _baseline(comparison: Comparison, layer: Layer) -> list[Layer]:
    if comparison.subject == comparison.baseline:
        return []
    return [layer._replace(label=f"{comparison.baseline}: {layer.label}")]
