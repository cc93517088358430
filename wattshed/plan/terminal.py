"""Plans in block characters, which also read without colour. Power and jobs share one axis."""

import numpy as np
from rich.text import Text

from wattshed.plan import wording
from wattshed.plan.timeline import EnvelopePlan, PlannedJob, Plans, TimeGrid
from wattshed.terminal.chart import GREEN, GRID, SUN, TextChart, supply_and_draw
from wattshed.terminal.printer import BAD, NOTICE, QUIET, Terminal, plain
from wattshed.terminal.wording import watts

ROWS = 8
MOST_JOBS = 25
LEAST_WIDTH, MOST_WIDTH = 80, 160
NAME_WIDTH, TIME_WIDTH = 24, 9
RUNS = "dodger_blue2"
CURTAILED = "▒"


def print_plans(plans: Plans) -> None:
    terminal = Terminal()
    for warning in plans.warnings:
        terminal.say(warning, BAD)
    width = min(max(terminal.width, LEAST_WIDTH), MOST_WIDTH)
    window = TimeGrid.of(plans, width - NAME_WIDTH - 2 * TIME_WIDTH - 4)
    chart = TextChart(window.start, window.step, ROWS, NAME_WIDTH + 2, watts)
    powers = [window.power(plan) for plan in plans.plans]
    table = wording.comparison(plans)
    # Rehearsals are to be compared, so they share a scale.
    top = max(power.top for power in powers) if table else 0.0
    for plan, power in zip(plans.plans, powers, strict=True):
        terminal.say(plain(f"{plan.name}: ", "bold") + plain(wording.setting(plan)))
        for note in plan.notes:
            terminal.say(note, NOTICE)
        for miss in wording.misses(plan, plans):
            terminal.say(miss, BAD)
        if plan.demand or plan.jobs:
            terminal.say(wording.summary(plan, plans))
            terminal.say()
            areas = supply_and_draw(power.supply, power.green + power.battery, power.demand)
            below = [*_curtailments(plan, window), *_jobs(plan, plans, window)]
            for line in [*chart.lines(areas, top), *below]:
                terminal.verbatim(line)
        terminal.say()
    if any(plan.demand or plan.jobs for plan in plans.plans):
        terminal.say(_legend(plans))
    if table:
        terminal.heading(f"Over {wording.period(plans)}")
        terminal.table(table)
        terminal.say(wording.REHEARSED, QUIET)


def _label(name: str) -> Text:
    if len(name) > NAME_WIDTH + 1:  # its end tells it from its siblings
        name = f"{name[:8]}…{name[8 - NAME_WIDTH :]}"
    return plain(name.ljust(NAME_WIDTH + 2))


def _curtailments(plan: EnvelopePlan, window: TimeGrid) -> list[Text]:
    """A line for each name and limit, so that repeats share one."""
    lines: dict[tuple[str, float], list[str]] = {}
    starts, ends = window.edges[:-1], window.edges[1:]
    for each in (planned.window for planned in plan.curtailments):
        for column in np.flatnonzero((starts < each.end) & (ends > each.start)):
            cells = lines.setdefault((each.name, each.limit_watts), [" "] * window.columns)
            cells[column] = CURTAILED
    return [
        _label(name) + Text(f"{''.join(cells)} at most {watts(limit)}", NOTICE)
        for (name, limit), cells in lines.items()
    ]


def _jobs(plan: EnvelopePlan, plans: Plans, window: TimeGrid) -> list[Text]:
    if not plan.jobs:
        return []
    heading = (
        f"{'':{NAME_WIDTH + 2 + window.columns}} {'Starts':>{TIME_WIDTH}} {'Due':>{TIME_WIDTH}}"
    )
    lines = [Text(heading, QUIET)]
    for job in wording.foremost(plan, MOST_JOBS):
        start, _, due = wording.times(job, plans)
        line = _label(job.pod) + _bar(job, window)
        line.append(f" {start:>{TIME_WIDTH}} ")
        line.append(f"{due:>{TIME_WIDTH}}", BAD if job.late else "")
        lines.append(line)
    if len(plan.jobs) > MOST_JOBS:
        lines.append(Text(f"and {len(plan.jobs) - MOST_JOBS} more; see --html or -o json", QUIET))
    return lines


def _bar(job: PlannedJob, window: TimeGrid) -> Text:
    columns = window.columns
    cells = [(" ", "")] * columns
    first = max(int(window.column(job.starts_at)), 0) if job.starts_at else columns
    end = int(np.ceil(window.column(job.ends_at))) if job.ends_at else first
    for column in range(min(max(end, first + 1), columns)):
        cells[column] = ("·", QUIET) if column < first else ("━", BAD if job.late else RUNS)
    if job.ends_at is None and first + 1 < columns:
        cells[first + 1] = ("?", QUIET)
    if job.due_at and (due := max(int(window.column(job.due_at)), 0)) < columns:
        cells[due] = ("!", BAD) if job.late else ("|", "")
    return Text.assemble(*cells)


def _legend(plans: Plans) -> Text:
    batteries = [plan for plan in plans.plans if plan.has_battery]
    rehearsed = any(plan.grid for plan in batteries)
    curtailed = any(plan.curtailments for plan in plans.plans)
    power = Text.assemble(
        ("█", GREEN),
        " renewable or battery  " if rehearsed else " renewable  ",
        ("▓", GRID),
        " grid or battery  " if batteries and not rehearsed else " grid  ",
        ("░", SUN),
        " spare  ",
    )
    return Text.assemble(
        power if any(plan.demand for plan in plans.plans) else "",
        Text.assemble((CURTAILED, NOTICE), " curtailed  ") if curtailed else "",
        ("··", QUIET),
        " waits  ",
        ("━━", RUNS),
        " runs  | due  ",
        ("!", BAD),
        " due, and late  (times in UTC)",
    )
