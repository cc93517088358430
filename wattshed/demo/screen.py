"""The live view. It fills whatever terminal it is given, from 80 by 24 up."""

import math

import numpy as np
from rich.console import ConsoleDimensions, Group
from rich.text import Text

from policies.model.node import NodeState
from simulator.live.replay import LiveReplay
from wattshed.demo.moment import Moment, NodeMoment, time_of_day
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


def screen(replay: LiveReplay, moment: Moment, hint: str, size: ConsoleDimensions) -> Group:
    width = size.width - 2
    above = [_title(moment, width), _gauges(moment)]
    below = [LEGEND, Text(), *_nodes(moment, width), Text()]
    below.append(_jobs_heading(moment))
    spare_rows = size.height - len(above) - len(below) - 3  # the axis, its times and the hint
    chart_rows = min(max(spare_rows * 2 // 3, 3), MAX_CHART_ROWS)
    lines = [
        *above,
        *_chart(replay, moment, width, chart_rows),
        *below,
        *_waiting(moment, max(spare_rows - chart_rows, 1)),
        Text(hint, style="dim"),
    ]
    return Group(*(Text.assemble(" ", line, no_wrap=True, overflow="ellipsis") for line in lines))


def kilowatts(watts: float) -> str:
    return f"{watts / 1000:.1f} kW"


def _title(moment: Moment, width: int) -> Text:
    title = Text.assemble(("Wattshed", "bold"), ("  real Kubernetes, simulated servers", "dim"))
    sky = ("☀ ", chart.SUN) if moment.sun_watts else ("☾ ", "dim")
    clock = Text.assemble(sky, (time_of_day(moment.now_s), "bold"))
    title.pad_right(width - len(title) - len(clock))
    return title + clock


def _gauges(moment: Moment) -> Text:
    return Text.assemble(
        "Solar ",
        (kilowatts(moment.sun_watts), f"bold {chart.SUN}"),
        "   Draw ",
        (kilowatts(moment.draw_watts), "bold"),
        "   Grid ",
        (kilowatts(max(moment.draw_watts - moment.sun_watts, 0.0)), f"bold {chart.GRID}"),
        "   Green so far ",
        (f"{moment.so_far.green_share:.0%}", f"bold {chart.GREEN}"),
    )


def _chart(replay: LiveReplay, moment: Moment, width: int, rows: int) -> list[Text]:
    edges_s = np.linspace(0, replay.scenario.end_s, max(width - MARGIN, 1) + 1)
    past = edges_s[1:] <= moment.now_s
    sun, draw = replay.renewable_watts(edges_s), replay.draw_watts(edges_s) * past
    areas = chart.supply_and_draw(sun * past, np.minimum(sun, draw), draw)
    areas.append(chart.Area(sun, chart.FAINT, FORECAST))
    top = 500 * math.ceil(max(sun.max(), draw.max(), 1.0) / 500)
    return chart.Chart(0, edges_s[1], rows, MARGIN, kilowatts).lines(areas, top)


def _nodes(moment: Moment, width: int) -> list[Text]:
    heading = Text.assemble(("Nodes", "bold"), f"  {moment.nodes_on} of {len(moment.nodes)} on")
    rows = math.ceil(len(moment.nodes) / max(width // NODE_WIDTH, 1))
    return [heading, *(Text().join(map(_node, moment.nodes[row::rows])) for row in range(rows))]


def _node(node: NodeMoment) -> Text:
    if node.state is NodeState.ON:
        filled = math.ceil(node.load * BAR_WIDTH)
        bar = ("■" * filled, "deep_sky_blue1"), ("·" * (BAR_WIDTH - filled), "dim")
        cell = Text.assemble(("● ", chart.GREEN), f"{node.name} ", *bar)
    else:
        mark = "○" if node.state is NodeState.OFF else "◐"
        cell = Text.assemble((f"{mark} {node.name} {node.state}", _STATE_STYLES[node.state]))
    cell.truncate(NODE_WIDTH, pad=True)
    return cell


def _jobs_heading(moment: Moment) -> Text:
    late = moment.so_far.jobs_due - moment.so_far.jobs_on_time
    counts = (
        f"  {len(moment.waiting)} waiting, {moment.jobs_running} running, {moment.jobs_done} done, "
    )
    return Text.assemble(("Jobs", "bold"), counts, (f"{late} late", chart.GRID if late else ""))


def _waiting(moment: Moment, rows: int) -> list[Text]:
    lines = [Text.assemble((f"{name:<10} ", chart.SUN), why) for name, why in moment.waiting]
    if len(lines) > rows:
        lines[rows - 1 :] = [Text(f"and {len(lines) - rows + 1} more", style="dim")]
    return lines + [Text()] * (rows - len(lines))
