"""The figures that are shown to people, and how each is written."""

import math
from dataclasses import dataclass

from policies.model.wording import count
from simulator.compare.comparison import Comparison
from simulator.scenario.model import Scenario


@dataclass(frozen=True)
class Figure:
    key: str  # in summary.json
    label: str
    unit: str = ""  # "%" marks a share, of which more is better; of anything else, less is
    decimals: int | None = None  # None: to three digits or so

    def text(self, value: float) -> str:
        if self.unit == "%":
            return percent(value, self.decimals or 0)
        return amount(value) if self.decimals is None else f"{value:,.{self.decimals}f}"


GRID = Figure("grid_kwh", "Grid energy", "kWh")
ENERGY = Figure("energy_kwh", "All energy", "kWh")
CARBON = Figure("carbon_kg", "Carbon", "kg")
COST = Figure("cost", "Cost", decimals=2)
PEAK = Figure("peak_grid_kw", "Peak", "kW")
BILL = Figure("bill", "Bill", decimals=2)
OVER_LIMIT = Figure("over_limit_kwh", "Over limit", "kWh")
ON_TIME = Figure("jobs_on_time", "Jobs on time", "%", 1)
UNFINISHED = Figure("jobs_unfinished", "Unfinished", decimals=0)
QOS = Figure("service_qos", "Service QoS", "%", 2)
PEAK_HEAT = Figure("peak_celsius", "Hottest chip", "°C", 1)
MEAN_HEAT = Figure("mean_celsius", "Mean chip", "°C", 1)
EVICTIONS = Figure("evictions", "Evictions", decimals=0)
BOOTS = Figure("power_ons", "Boots", decimals=0)

# For each objective: a policy's figure alone, and against another's.
HEADLINES = {
    GRID.key: ("takes {} kWh from the grid", "uses {} grid energy"),
    CARBON.key: ("emits {} kg of carbon", "emits {} carbon"),
    COST.key: ("pays {} for grid energy", "pays {} for grid energy"),
    BILL.key: ("pays {} for grid energy and its peak", "pays {} for grid energy and its peak"),
}


def amount(value: float) -> str:
    decimals = 0 if abs(value) >= 100 or value == 0 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def percent(share: float, decimals: int) -> str:
    """Only the whole is written as 100%."""
    if share >= 1 - 1e-9:
        return "100%"
    return f"{min(share * 100, 100 - 10**-decimals):.{decimals}f}%"


def change(value: float, baseline: float) -> float | None:
    """As a share of the baseline, unless that is nothing."""
    return (value - baseline) / abs(baseline) if abs(baseline) > 1e-9 else None


def signed_percent(share: float | None) -> str:
    if share is None:
        return ""
    return f"{share:+.0%}" if abs(share) >= 0.0095 else f"{share:+.1%}".replace("-0.0", "+0.0")


def described(scenario: Scenario) -> str:
    days = scenario.hours / 24
    length = count(int(days), "day") if days.is_integer() else f"{scenario.hours:g} h"
    sizes = {
        "node": len(scenario.named_nodes()),
        "service": len(scenario.services),
        "job": len(scenario.jobs_to_run()),
    }
    return ", ".join([length, *(count(number, noun) for noun, number in sizes.items() if number)])


def figures_for(comparison: Comparison) -> list[Figure]:
    """Those that mean something in this scenario, with its objective first."""
    scenario = comparison.scenario
    summaries = [each.summary for each in comparison.results.values()]
    applies = {
        GRID: True,
        ENERGY: True,
        CARBON: scenario.supply.carbon_g_per_kwh is not None,
        COST: scenario.supply.price_per_kwh is not None,
        PEAK: True,
        BILL: scenario.demand_charge_per_kw is not None,
        OVER_LIMIT: math.isfinite(scenario.grid_limit_watts) or bool(scenario.curtailments),
        ON_TIME: any(job.due_s is not None for job in scenario.jobs_to_run()),
        UNFINISHED: any(summary["jobs_unfinished"] for summary in summaries),
        QOS: bool(scenario.services),
        PEAK_HEAT: scenario.room is not None,
        MEAN_HEAT: all(summary.get(MEAN_HEAT.key) for summary in summaries),
    }
    shown = [figure for figure in applies if applies[figure]]
    return sorted(shown, key=lambda figure: figure.key != comparison.objective_key)


def side_by_side(comparison: Comparison, figures: list[Figure]) -> list[list[str]]:
    """A row of headings, then one for each policy, and last the bound's if there is one."""
    aim, *rest = figures
    usual, bound = comparison.figure(comparison.baseline, aim.key), comparison.bound
    headings = [f"{figure.label} {figure.unit.strip('%')}".strip() for figure in figures]
    gap_heading = [] if bound is None else ["Gap closed"]
    rows = [["Policy", headings[0], f"vs {comparison.baseline}", *gap_heading, *headings[1:]]]
    for policy in comparison.results:
        ours, gap = comparison.figure(policy, aim.key), comparison.gap_closed(policy)
        saving = "" if policy == comparison.baseline else signed_percent(change(ours, usual))
        gaps = ["" if gap is None else f"{round(gap * 100)}%" for _ in gap_heading]
        cells = [figure.text(comparison.figure(policy, figure.key)) for figure in rest]
        rows.append([policy, aim.text(ours), saving, *gaps, *cells])
    if bound is not None:
        saving = signed_percent(change(bound, usual))
        rows.append(["bound", aim.text(bound), saving, "", *[""] * len(rest)])
    return rows


def headline(comparison: Comparison) -> str:
    subject, baseline = comparison.subject, comparison.baseline
    key = comparison.objective_key
    ours, theirs = (comparison.figure(name, key) for name in (subject, baseline))
    share, (alone, against) = change(ours, theirs), HEADLINES[key]
    # A percentage of a bill that is nothing, or a refund, would mislead.
    if subject == baseline or share is None or min(ours, theirs) < 0:
        return f"{subject} {alone.format(amount(ours))}"
    if abs(share) < 0.005:
        return f"{subject} {against.format('as much')} as {baseline}"
    difference = f"{abs(share):.0%} {'less' if share < 0 else 'more'}"
    return f"{subject} {against.format(difference)} than {baseline}"
