"""The report's part on heat: temperatures over time, and a map of the racks."""

import math
from typing import NamedTuple

import numpy as np

from simulator.compare.comparison import Comparison
from simulator.replay.result import HeatRecord
from simulator.report.chart import Chart, Layer, chart

# From cool to hot. Lightness falls throughout, so it reads without colour too.
RAMP = np.array([(253, 237, 190), (250, 190, 98), (237, 121, 60), (190, 50, 58), (103, 20, 70)])
ROUND_TO_CELSIUS = 5


class Slot(NamedTuple):
    colour: str  # empty if the node never had work
    title: str


class HeatView(NamedTuple):
    chart: Chart
    maps: dict[str, list[list[Slot]]]  # by policy, then by rack from the bottom up
    low: int
    high: int
    ramp: list[str]


def heat_view(comparison: Comparison) -> HeatView | None:
    scenario, room = comparison.scenario, comparison.scenario.room
    records = {
        policy: record
        for policy in (comparison.subject, comparison.baseline)
        if (record := comparison.results[policy].heat)
    }
    if room is None:
        return None
    means = np.concatenate([each.node_mean[each.node_steps > 0] for each in records.values()])
    least, most = (means.min(), means.max()) if len(means) else (room.supply_celsius,) * 2
    low = ROUND_TO_CELSIUS * math.floor(least / ROUND_TO_CELSIUS)
    high = ROUND_TO_CELSIUS * (math.floor(most / ROUND_TO_CELSIUS) + 1)
    names, size = [name for name, _ in scenario.named_nodes()], room.nodes_per_rack
    maps = {}
    for policy, record in records.items():
        slots = [_slot(name, record, row, low, high) for row, name in enumerate(names)]
        maps[policy] = [slots[first : first + size] for first in range(0, len(slots), size)]
    ramp = [_colour(share) for share in np.linspace(0, 1, len(RAMP))]
    return HeatView(_over_time(comparison, records), maps, low, high, ramp)


def _over_time(comparison: Comparison, records: dict[str, HeatRecord]) -> Chart:
    ours, ceiling = records[comparison.subject], comparison.scenario.thermal.max_celsius
    layers = [
        Layer("Hottest node", "switching", ours.hottest, "area"),
        Layer("Mean of the nodes with work", "empty", ours.mean, "area"),
    ]
    if (baseline := comparison.baseline) != comparison.subject:
        hottest = records[baseline].hottest
        layers.append(Layer(f"{baseline}: hottest node", "baseline", hottest, "line"))
    if math.isfinite(ceiling):
        layers.append(Layer("Ceiling", "over", np.full(len(ours.hottest), ceiling), "line"))
    return chart(comparison.scenario, "°C", layers)


def _slot(name: str, record: HeatRecord, row: int, low: float, high: float) -> Slot:
    if not record.node_steps[row]:
        return Slot("", f"{name}: no work")
    mean, peak = record.node_mean[row], record.node_peak[row]
    title = f"{name}: mean {mean:.0f} °C, peak {peak:.0f} °C"
    return Slot(_colour((mean - low) / (high - low)), title)


def _colour(share: float) -> str:
    stops = np.linspace(0, 1, len(RAMP))
    return "#" + "".join(f"{round(np.interp(share, stops, channel)):02x}" for channel in RAMP.T)
