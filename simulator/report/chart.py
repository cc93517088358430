"""Quantities over time as SVG paths that stretch to any width, with axes in shares of the frame."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from policies.model.arrays import Floats
from policies.model.envelope import Curtailment
from simulator.report.axis import Tick, round_step, time_ticks
from simulator.scenario.model import STEP_SECONDS, Scenario

HEIGHT = 400  # of the drawing, in its own units
MAX_POINTS = 700
MAX_TICKS = 7
COUNTS = ("nodes", "jobs")


class Layer(NamedTuple):
    label: str
    style: str  # a class in the style sheet
    values: Floats  # one for each step
    kind: Literal["stack", "area", "line"] = "stack"


class Drawn(NamedTuple):
    label: str
    style: str
    is_line: bool
    path: str
    values: list[float]


class Band(NamedTuple):
    """A curtailment, in percentages of the frame."""

    left: float
    width: float
    label: str


@dataclass(frozen=True)
class Chart:
    unit: str
    layers: list[Drawn]
    levels: list[Tick]
    times: list[Tick]
    points: int
    start: float
    point_seconds: int
    height: int = HEIGHT
    bands: tuple[Band, ...] = ()

    def curtailed(self, windows: Iterable[Curtailment]) -> Self:
        """With those of the windows shaded that reach into it."""
        bands, seconds = [], self.points * self.point_seconds
        for each in windows:
            shares = np.clip((np.array([each.start, each.end]) - self.start) / seconds, 0, 1)
            left, right = (100 * shares).tolist()
            if left < right:
                label = f"{each.name}: {each.limit_watts:,.0f} W"
                bands.append(Band(round(left, 2), round(right - left, 2), label))
        return replace(self, bands=tuple(bands))


def chart(scenario: Scenario, unit: str, layers: Sequence[Layer]) -> Chart:
    return chart_from(scenario.start, STEP_SECONDS, unit, layers)


def chart_from(
    start: float, step_seconds: int, unit: str, layers: Sequence[Layer], top: float = 0.0
) -> Chart:
    """Its scale reaches `top` at least, so that several charts can share one."""
    total = len(layers[0].values)
    steps = math.ceil(round_step(total * step_seconds, MAX_POINTS) / step_seconds)
    starts = np.arange(0, total, steps)
    lengths = np.diff(np.append(starts, total))
    shown = [layer for layer in layers if layer.values.any()]
    means = [np.add.reduceat(layer.values, starts) / lengths for layer in shown]

    bands, stacked = [], np.zeros(len(starts))
    for layer, values in zip(shown, means, strict=True):
        low = stacked if layer.kind == "stack" else np.zeros(len(starts))
        bands.append((low, low + values))
        stacked = stacked + values if layer.kind == "stack" else stacked
    reached = np.concatenate([[0.0, top], *(high for _, high in bands)])
    levels = _levels(float(reached.min()), float(reached.max()), whole=unit in COUNTS)
    floor, height = levels[0], levels[-1] - levels[0]

    drawn = []
    for layer, values, (low, high) in zip(shown, means, bands, strict=True):
        path = f"M0,{_outline((high - floor) / height, 1)}"
        if layer.kind != "line":
            path += f"V{_outline((low[::-1] - floor) / height, -1)}Z"
        is_line = layer.kind == "line"
        drawn.append(Drawn(layer.label, layer.style, is_line, path, values.round(3).tolist()))
    times = time_ticks(start, len(starts) * steps * step_seconds, MAX_TICKS)
    return Chart(
        unit=unit,
        layers=drawn,
        levels=[Tick(round(100 * (level - floor) / height, 2), f"{level:,g}") for level in levels],
        times=[tick for tick in times if tick.percent < 93],  # or its label would leave the frame
        points=len(starts),
        start=start,
        point_seconds=steps * step_seconds,
    )


def _outline(shares: Floats, direction: int) -> str:
    """The first height, then a stair for each point, since each is the mean of its stretch."""
    heights = (HEIGHT * (1 - shares)).round().astype(int)
    firsts = np.append(0, np.diff(heights).nonzero()[0] + 1)
    runs = np.diff(np.append(firsts, len(heights))) * direction
    return "V".join(f"{y}h{run}" for y, run in zip(heights[firsts], runs, strict=True))


def _levels(least: float, most: float, whole: bool) -> list[float]:
    """Round values that span `least` to `most`."""
    most = most if most > least else 1.0
    fifth = max((most - least) / 5, 1.0 if whole else 1e-9)
    power = 10.0 ** math.floor(math.log10(fifth))
    step = next(each * power for each in (1, 2, 5, 10, 20) if each * power >= fifth)
    first, last = math.floor(least / step + 1e-9), math.ceil(most / step - 1e-9)
    return [index * step for index in range(first, max(last, first + 1) + 1)]
