"""What the terminal and the page both say about plans."""

from datetime import datetime

import numpy as np

from policies.model.wording import clock, count
from wattshed.plan.timeline import EnvelopePlan, PlannedJob, Plans, TimeGrid
from wattshed.terminal.wording import length, watts

MODELLED = "Modelled: forecasts come true, jobs take their likely time, and no new work arrives."
REHEARSED = f"{MODELLED} Nothing was changed."
FINE_COLUMNS = 2000


def period(plans: Plans) -> str:
    seconds = (plans.until - plans.time).total_seconds()
    return f"{length(seconds)} from {plans.time:%a %d %b %H:%M} UTC"


def setting(plan: EnvelopePlan) -> str:
    if plan.origin == "Pods":
        return "its jobs, as their pods tell"
    limit = plan.grid_limit_watts
    grid = (
        "no grid limit" if limit is None else f"grid limit {watts(limit)}" if limit else "off-grid"
    )
    if plan.month_peak_watts:
        grid += f", month's peak so far {watts(plan.month_peak_watts)}"
    return f"policy {plan.policy}, {grid}" if plan.policy else "invalid"


def summary(plan: EnvelopePlan, plans: Plans) -> str:
    waiting = sum(job.state == "Waiting" for job in plan.jobs)
    late = sum(job.late for job in plan.jobs)
    text = f"{count(len(plan.jobs) - waiting, 'job')} running, {waiting} waiting"
    if plan.origin == "Pods":  # only the whole plan says which will be late
        return f"{text}."
    text += f", {late or 'none'} expected to be late."
    window = TimeGrid.of(plans, FINE_COLUMNS)
    power = window.power(plan)
    if not power.demand.any():
        return text
    rest = "the grid or the battery" if plan.has_battery and not plan.grid else "the grid"
    share = np.sum(power.grid) / np.sum(power.demand)
    return f"{text} The draw peaks at {watts(power.demand.max())}; {share:.0%} is from {rest}."


def misses(plan: EnvelopePlan, plans: Plans) -> list[str]:
    """A sentence for each curtailment that a rehearsal does not meet."""
    return [
        f"{each.name}, from {clock(each.start.timestamp(), plans.time.timestamp())}, is missed: "
        f"the grid draw peaks at {watts(each.peak_watts)}."
        for each in (plan.figures.curtailments if plan.figures else ())
        if not each.met
    ]


def times(job: PlannedJob, plans: Plans) -> tuple[str, str, str]:
    """Its start, end and due date."""

    def told(moment: datetime | None) -> str:
        if moment is None:
            return "-"
        if abs((moment - plans.time).days) > 5:
            return f"{moment:%d %b}"
        text = clock(moment.timestamp(), plans.time.timestamp()).split()[-2]
        return text if moment.date() == plans.time.date() else f"{moment:%a} {text}"

    start = "running" if job.state == "Running" else told(job.starts_at)
    return "no room" if start == "-" else start, told(job.ends_at), told(job.due_at)


def comparison(plans: Plans) -> list[list[str]]:
    """Headings, then a row for each rehearsal. Empty for the operator's own plans."""
    rows = [
        [
            plan.name,
            f"{figures.energy_kwh:,.2f}",
            f"{figures.grid_kwh:,.2f}",
            f"{figures.over_limit_kwh:,.2f}",
            watts(figures.peak_watts),
            watts(figures.peak_grid_watts),
            f"{figures.jobs_late}/{len(plan.jobs)}",
            str(figures.jobs_unfinished),
            length(figures.max_lateness_seconds) if figures.jobs_late else "-",
            f"{figures.service_qos:.1%}",
            f"{figures.value:,.2f}",
        ]
        for plan in plans.plans
        if (figures := plan.figures)
    ]
    headings = [
        "",
        "Energy kWh",
        "Grid kWh",
        "Over limit kWh",
        "Peak draw",
        "Grid peak",
        "Jobs late",
    ]
    headings += ["Not ended", "Worst lateness", "Service QoS", "Net value"]
    return [headings, *rows] if rows else []


def foremost(plan: EnvelopePlan, most: int) -> list[PlannedJob]:
    """Those that are late, then the earliest, still in the order of their starts."""
    kept = {job.pod for job in sorted(plan.jobs, key=lambda job: not job.late)[:most]}
    return [job for job in plan.jobs if job.pod in kept]
