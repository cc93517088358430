"""The live view. It fills whatever terminal it is given, from 80 by 24 up."""

import math

import numpy as np
from rich.console import ConsoleDimensions, Group
from rich.text import Text

from policies.model.node import NodeState
from simulator.live.replay import LiveReplay
from wattshed.demo.frame import Frame, NodeFrame, time_of_day
from wattshed.terminal import chart

NODE_WIDTH = 19
BAR_WIDTH = 8
MAX_CHART_ROWS = 18
MARGIN = 8
FORECAST = "grey42"
LEGEND = Text.assemble(
    " " * MARGIN,
    *(("█", chart.GREEN), " solar in use   ", ("▓", chart.GRID), " grid   "),
    *(("░", chart.SUN), " spare solar   ", ("░", FORECAST), " forecast"),
)
_STATE_STYLES = {
    NodeState.DRAINING: "dark_orange",
    NodeState.STOPPING: "dark_orange",
    NodeState.BOOTING: "deep_sky_blue1",
    NodeState.OFF: "grey42",
}


def screen(replay: LiveReplay, frame: Frame, hint: str, size: ConsoleDimensions) -> Group:
    width = size.width - 2
    above = [_title(frame, width), _gauges(frame)]
    below = [LEGEND, Text(), *_nodes(frame, width), Text()]
    below.append(_jobs_heading(frame))
    spare_rows = size.height - len(above) - len(below) - 3  # the axis, its times and the hint
    chart_rows = min(max(spare_rows * 2 // 3, 3), MAX_CHART_ROWS)
    lines = [
        *above,
        *_chart(replay, frame, width, chart_rows),
        *below,
        *_waiting(frame, max(spare_rows - chart_rows, 1)),
        Text(hint, style="dim"),
    ]
    return Group(*(Text.assemble(" ", line, no_wrap=True, overflow="ellipsis") for line in lines))


def kilowatts(watts: float) -> str:
    return f"{watts / 1000:.1f} kW"


def _title(frame: Frame, width: int) -> Text:
    title = Text.assemble(("Wattshed", "bold"), ("  real Kubernetes, simulated servers", "dim"))
    sky = ("☀ ", chart.SUN) if frame.sun_watts else ("☾ ", "dim")
    clock = Text.assemble(sky, (time_of_day(frame.now_s), "bold"))
    title.pad_right(width - len(title) - len(clock))
    return title + clock


def _gauges(frame: Frame) -> Text:
    return Text.assemble(
        "Solar ",
        (kilowatts(frame.sun_watts), f"bold {chart.SUN}"),
        "   Draw ",
        (kilowatts(frame.draw_watts), "bold"),
        "   Grid ",
        (kilowatts(max(frame.draw_watts - frame.sun_watts, 0.0)), f"bold {chart.GRID}"),
        "   Green so far ",
        (f"{frame.so_far.green_share:.0%}", f"bold {chart.GREEN}"),
    )


def _chart(replay: LiveReplay, frame: Frame, width: int, rows: int) -> list[Text]:
    edges_s = np.linspace(0, replay.scenario.end_s, max(width - MARGIN, 1) + 1)
    past = edges_s[1:] <= frame.now_s
    sun, draw = replay.renewable_watts(edges_s), replay.draw_watts(edges_s) * past
    areas = chart.supply_and_draw(sun * past, np.minimum(sun, draw), draw)
    areas.append(chart.Area(sun, chart.FAINT, FORECAST))
    top = 500 * math.ceil(max(sun.max(), draw.max(), 1.0) / 500)
    return chart.TextChart(0, edges_s[1], rows, MARGIN, kilowatts).lines(areas, top)


def _nodes(frame: Frame, width: int) -> list[Text]:
    heading = Text.assemble(("Nodes", "bold"), f"  {frame.nodes_on} of {len(frame.nodes)} on")
    rows = math.ceil(len(frame.nodes) / max(width // NODE_WIDTH, 1))
    return [heading, *(Text().join(map(_node, frame.nodes[row::rows])) for row in range(rows))]


def _node(node: NodeFrame) -> Text:
    if node.state is NodeState.ON:
        filled = math.ceil(node.load * BAR_WIDTH)
        bar = ("■" * filled, "deep_sky_blue1"), ("·" * (BAR_WIDTH - filled), "dim")
        cell = Text.assemble(("● ", chart.GREEN), f"{node.name} ", *bar)
    else:
        mark = "○" if node.state is NodeState.OFF else "◐"
        cell = Text.assemble((f"{mark} {node.name} {node.state}", _STATE_STYLES[node.state]))
    cell.truncate(NODE_WIDTH, pad=True)
    return cell


def _jobs_heading(frame: Frame) -> Text:
    late = frame.so_far.jobs_due - frame.so_far.jobs_on_time
    counts = (
        f"  {len(frame.waiting)} waiting, {frame.jobs_running} running, {frame.jobs_done} done, "
    )
    return Text.assemble(("Jobs", "bold"), counts, (f"{late} late", chart.GRID if late else ""))


def _waiting(frame: Frame, rows: int) -> list[Text]:
    lines = [Text.assemble((f"{name:<10} ", chart.SUN), why) for name, why in frame.waiting]
    if len(lines) > rows:
        lines[rows - 1 :] = [Text(f"and {len(lines) - rows + 1} more", style="dim")]
    return lines + [Text()] * (rows - len(lines))
