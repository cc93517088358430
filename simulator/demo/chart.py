"""Supply against draw over the day, in block characters that also read without colour."""

import numpy as np
from rich.text import Text

from policies.model.arrays import Floats

GREEN, GRID, SUN, FORECAST = "sea_green3", "indian_red", "gold1", "grey42"
EIGHTHS = " ▁▂▃▄▅▆▇█"
AXIS_WIDTH = 8
LEGEND = Text.assemble(
    ("█", GREEN),
    " solar in use   ",
    ("▓", GRID),
    " grid   ",
    ("░", SUN),
    " spare solar   ",
    ("░", FORECAST),
    " forecast",
)


def chart(sun_watts: Floats, draw_watts: Floats, height: int) -> list[Text]:
    """A column for each value of the sun. The draw has values only for those that are past."""
    top = 500 * np.ceil(max(sun_watts.max(), draw_watts.max(initial=1.0)) / 500)
    sun, draw = sun_watts * height / top, draw_watts * height / top
    lines = []
    for row in reversed(range(height)):
        label = f"{top / 1000:.1f} kW ┤" if row == height - 1 else "│"
        line = Text(label.rjust(AXIS_WIDTH), style="")
        line.stylize("dim")
        for column, level in enumerate(sun - row):
            if column < len(draw):
                line.append(*_past_cell(level, draw[column] - row))
            else:
                line.append("░" if level >= 0.5 else " ", FORECAST)
        lines.append(line)
    return [*lines, _time_axis(len(sun))]


def _past_cell(sun: float, draw: float) -> tuple[str, str]:
    """Each level is measured from the cell's floor, in cells."""
    if min(sun, draw) >= 0.5 and max(sun, draw) >= 1:
        return "█", GREEN
    if draw >= 1:
        return "▓", GRID
    if sun >= 0.5 > draw:
        return "░", SUN
    return EIGHTHS[round(8 * max(draw, 0.0))], GREEN if sun >= draw / 2 else GRID


def _time_axis(width: int) -> Text:
    axis = ""
    for hour in range(0, 24, 3):
        axis = axis.ljust(width * hour // 24, "─") + f"{hour:02}:00"
    return Text("0 └".rjust(AXIS_WIDTH) + axis.ljust(width, "─"), style="dim")
