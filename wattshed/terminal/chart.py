"""Quantities over time in block characters, which also read without colour."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np
from rich.text import Text

from policies.model.arrays import Floats
from simulator.report.axis import time_ticks

GREEN, GRID, SUN = "sea_green3", "indian_red", "gold1"
SOLID, SHADED, FAINT = "█", "▓", "░"
EIGHTHS = " ▁▂▃▄▅▆▇█"
LABEL_EVERY_ROWS = 4
TICK_COLUMNS = 9


class Area(NamedTuple):
    """Filled from the axis up to a value for each column. Earlier areas hide later ones."""

    values: Floats
    mark: str = SOLID
    style: str = ""


def supply_and_draw(supply: Floats, green: Floats, draw: Floats) -> list[Area]:
    return [Area(green, SOLID, GREEN), Area(draw, SHADED, GRID), Area(supply, FAINT, SUN)]


@dataclass(frozen=True)
class TextChart:
    start: float
    step: float  # the seconds in a column
    rows: int
    margin: int  # the columns left of the plot
    label: Callable[[float], str]
    zone: tzinfo = UTC

    def lines(self, areas: Sequence[Area], top: float = 0.0) -> list[Text]:
        """The plot, its axis and the times. It reaches `top` at least, to share a scale."""
        values = np.column_stack([area.values for area in areas])
        low, high = min(values.min(), 0.0), max(values.max(), top)
        row_height = (high - low) / self.rows
        lines = []
        for row in reversed(range(self.rows if row_height else 0)):
            labelled = row > 0 and (self.rows - 1 - row) % LABEL_EVERY_ROWS == 0
            label = f"{self.label(low + row_height * (row + 1))} ┤" if labelled else "│"
            cells = (_cell(areas, levels) for levels in (values - low) / row_height - row)
            lines.append(Text.assemble((label.rjust(self.margin), "dim"), *cells))
        return [*lines, *self._axis(len(values), low)]

    def _axis(self, columns: int, low: float) -> list[Text]:
        axis = labels = ""
        most = max(columns // TICK_COLUMNS, 1)
        for percent, label in time_ticks(self.start, columns * self.step, most, self.zone):
            column = int(percent / 100 * columns + 0.02)  # the percentage is rounded
            if column + len(label) <= columns:
                axis, labels = axis.ljust(column, "─") + "┬", labels.ljust(column) + label
        axis = f"{self.label(low)} └".rjust(self.margin) + axis.ljust(columns, "─")
        return [Text(axis, "dim"), Text(" " * self.margin + labels, "dim")]


def _cell(areas: Sequence[Area], levels: Floats) -> tuple[str, str]:
    """The foremost area that fills half of what is filled. Levels are in cells, from its floor."""
    filled = min(levels.max(), 1.0)
    if filled < 0.01:
        return " ", ""
    area = areas[int(np.argmax(levels >= filled / 2))]
    if area.mark != SOLID and filled >= 0.5:
        return area.mark, area.style
    return " " if area.mark == FAINT else EIGHTHS[math.ceil(8 * filled - 0.01)], area.style
