"""Plans as one page that needs no other file, in the style of the simulator's report."""

from typing import NamedTuple

from simulator.report.chart import MAX_POINTS, Chart, Layer, chart_from
from simulator.report.html import render_page
from wattshed.plan import wording
from wattshed.plan.timeline import EnvelopePlan, PlannedJob, Plans, Power, TimeGrid

MOST_JOBS = 500


class Bar(NamedTuple):
    """Positions are percentages of the window."""

    job: PlannedJob
    start: float
    end: float | None
    due: float | None
    times: tuple[str, str, str]


class Section(NamedTuple):
    plan: EnvelopePlan
    setting: str
    summary: str
    chart: Chart
    misses: list[str]
    bars: list[Bar]


def render(plans: Plans) -> str:
    window, table = TimeGrid.of(plans, MAX_POINTS), wording.comparison(plans)
    powers = [window.power(plan) for plan in plans.plans]
    drawn = [_layers(plan, power) for plan, power in zip(plans.plans, powers, strict=True)]
    # Rehearsals are to be compared, so they share a scale.
    tops = [power.top / 1000 for power in powers]
    top = max(*tops, *(it.values.max() for layers in drawn for it in layers)) if table else 0.0
    sections = [
        Section(
            plan=plan,
            setting=wording.setting(plan),
            summary=wording.summary(plan, plans),
            chart=chart_from(window.start, window.step, "kW", layers, top).curtailed(
                each.window for each in plan.curtailments
            ),
            misses=wording.misses(plan, plans),
            bars=[_bar(job, plans, window) for job in wording.foremost(plan, MOST_JOBS)],
        )
        for plan, layers in zip(plans.plans, drawn, strict=True)
    ]
    return render_page(
        "wattshed.plan",
        "plan.html",
        plans=plans,
        period=wording.period(plans),
        table=table,
        sections=sections,
        rehearsed=wording.REHEARSED,
    )


def _layers(plan: EnvelopePlan, power: Power) -> list[Layer]:
    supply, green, battery, grid = (each / 1000 for each in power)
    rest = "From the grid or the battery" if plan.has_battery and not plan.grid else "From the grid"
    layers = [
        Layer("Renewable supply", "supply", supply, "area"),
        Layer("Renewable in use", "green", green),
        Layer("From the battery", "battery", battery),
        Layer(rest, "grid", grid),
    ]
    # A limit that is far out of reach would only flatten the rest.
    if plan.grid_limit_watts and plan.grid_limit_watts <= power.demand.max():
        allowed = supply + plan.grid_limit_watts / 1000
        layers.append(Layer("Supply plus grid limit", "baseline", allowed, "line"))
    if plan.month_peak_watts and plan.month_peak_watts <= 2 * power.demand.max():
        paid = supply + plan.month_peak_watts / 1000
        layers.append(Layer("Supply plus month's peak", "working", paid, "line"))
    return layers


def _percent(share: float) -> float:
    return round(100 * min(max(share, 0.0), 1.0), 2)


def _bar(job: PlannedJob, plans: Plans, window: TimeGrid) -> Bar:
    due = window.share(job.due_at) if job.due_at else None
    return Bar(
        job=job,
        start=_percent(window.share(job.starts_at)) if job.starts_at else 100.0,
        end=_percent(window.share(job.ends_at)) if job.ends_at else None,
        due=_percent(due) if due is not None and due <= 1 else None,
        times=wording.times(job, plans),
    )
