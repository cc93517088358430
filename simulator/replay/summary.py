"""The figures of summary.json. docs/simulator.md defines each."""

from collections import Counter

import numpy as np

from policies.model import value
from policies.model.arrays import Floats
from policies.power.compliance import compliance_of
from policies.power.peak import QUARTER_HOUR_SECONDS
from simulator.replay.physics.site import STEP_HOURS
from simulator.replay.result import HeatRecord, JobOutcome, Logged, Summary, Timeline
from simulator.replay.view import job_pod, service_pod
from simulator.scenario.model import STEP_SECONDS, Scenario, rows_at


def summarise(
    scenario: Scenario,
    timeline: Timeline,
    actions: list[Logged],
    jobs: list[JobOutcome],
    service_qos: Floats,
) -> Summary:
    return {
        **_energy(scenario, timeline),
        **_curtailments(scenario, timeline),
        **_jobs(scenario, jobs),
        "service_qos": float(timeline.service_qos.mean()),
        **_churn(actions, jobs),
        **_caps(scenario, actions),
        **_nodes(timeline),
        **_worth(scenario, jobs, service_qos),
    }


def summarise_heat(heat: HeatRecord) -> Summary:
    steps = float(heat.node_steps.sum())
    return {
        "peak_celsius": float(heat.hottest.max()),
        "mean_celsius": float(heat.node_mean @ heat.node_steps) / steps if steps else None,
        "over_ceiling_node_hours": float(heat.nodes_over.sum()) * STEP_HOURS,
        "cooling_kwh": _kwh(heat.cooling_watts),
    }


def _kwh(watts: Floats) -> float:
    return float(watts.sum()) * STEP_HOURS / 1000


def _energy(scenario: Scenario, timeline: Timeline) -> Summary:
    supply, grid = scenario.supply, timeline.grid_watts
    rows = rows_at(supply.times_s, scenario.step_times_s)
    carbon, price = supply.carbon_g_per_kwh, supply.price_per_kwh
    energy, peak_kw = _kwh(timeline.draw_watts), _peak_kw(grid)
    per_kw = scenario.demand_charge_per_kw
    cost = None if price is None else _kwh(grid * price[rows])
    charge = None if per_kw is None else per_kw * peak_kw
    return {
        "energy_kwh": energy,
        "grid_kwh": _kwh(grid),
        "green_share": 1 - _kwh(grid) / energy if energy else 0.0,
        "over_limit_kwh": _kwh(np.maximum(grid - scenario.grid_limits(), 0.0)),
        "peak_grid_watts": float(grid.max()),
        "peak_grid_kw": peak_kw,
        "carbon_kg": None if carbon is None else _kwh(grid * carbon[rows]) / 1000,
        "cost": cost,
        "demand_charge": charge,
        "bill": cost if charge is None else (cost or 0.0) + charge,
    }


def _curtailments(scenario: Scenario, timeline: Timeline) -> Summary:
    edges, grid = scenario.step_edges, timeline.grid_watts
    found = [compliance_of(each.window, edges, grid) for each in scenario.curtailments]
    if not found:
        return {}
    return {
        "curtailments": len(found),
        "curtailments_met": sum(each.met for each in found),
        "curtailed_peak_watts": max(each.peak_watts for each in found),
        "curtailed_over_kwh": sum(each.over_joules for each in found) / 3.6e6,
    }


def _peak_kw(grid_watts: Floats) -> float:
    """The highest mean of a quarter hour, which is what a demand charge is billed on."""
    steps = QUARTER_HOUR_SECONDS // STEP_SECONDS
    sums = np.add.reduceat(grid_watts, np.arange(0, len(grid_watts), steps))
    return float(sums.max()) / steps / 1000


def lateness_s(outcome: JobOutcome, end_s: float) -> float | None:
    """How long after its due date a job ended; at least, if it never did. None: cannot be told."""
    due = outcome.job.due_s
    if due is None or (outcome.ended_s is None and due > end_s):
        return None
    return max(end_s - due, 1.0) if outcome.ended_s is None else outcome.ended_s - due


def wait_s(outcome: JobOutcome, end_s: float) -> float:
    return (end_s if outcome.started_s is None else outcome.started_s) - outcome.job.submit_s


def _jobs(scenario: Scenario, jobs: list[JobOutcome]) -> Summary:
    judged = [by for each in jobs if (by := lateness_s(each, scenario.end_s)) is not None]
    late = [seconds for seconds in judged if seconds > 0]
    waits = [wait_s(each, scenario.end_s) for each in jobs] or [0.0]
    within = [each for each in jobs if each.job.runtime_s <= (each.job.estimate_s or 0.0)]
    return {
        "jobs": len(jobs),
        "jobs_on_time": 1 - len(late) / len(judged) if judged else 1.0,
        "jobs_late": len(late),
        "jobs_late_within_estimate": sum(
            (lateness_s(each, scenario.end_s) or 0.0) > 0 for each in within
        ),
        "jobs_unfinished": sum(each.ended_s is None for each in jobs),
        "mean_wait_s": float(np.mean(waits)),
        "p95_wait_s": float(np.quantile(waits, 0.95)),
        "max_lateness_s": max(late, default=0.0),
    }


def _churn(actions: list[Logged], jobs: list[JobOutcome]) -> Summary:
    counts = Counter(each.action for each in actions)
    return {
        "evictions": counts["evict"],
        "service_evictions": counts["evict"] - sum(each.evictions for each in jobs),
        "most_evictions_of_a_job": max((each.evictions for each in jobs), default=0),
        "jobs_restarted": sum(each.evictions for each in jobs if not each.job.interruptible),
        "resizes": counts["resize"],
        "power_ons": counts["power_on"],
        "power_offs": counts["power_off"],
    }


def _caps(scenario: Scenario, actions: list[Logged]) -> Summary:
    if all(group.profile.min_cap_watts is None for group in scenario.nodes):
        return {}
    return {"cap_writes": sum(each.action == "cap" for each in actions)}


def _nodes(timeline: Timeline) -> Summary:
    on, cores = float(timeline.nodes_on.sum()), float(timeline.cores_on.sum())
    return {
        "mean_nodes_on": float(timeline.nodes_on.mean()),
        "mean_nodes_working": float(timeline.nodes_working.mean()),
        "overloaded_share": float(timeline.nodes_overloaded.sum()) / on if on else 0.0,
        "cores_used_share": float(timeline.cores_used.sum()) / cores if cores else 0.0,
    }


def _worth(scenario: Scenario, jobs: list[JobOutcome], service_qos: Floats) -> Summary:
    """An unfinished job earns nothing; if it is overdue, it counts as ending with the replay."""
    prices, seconds = scenario.prices, scenario.end_s
    earned = credits = 0.0
    health, satisfaction = [], []
    for outcome in jobs:
        pod, runtime = job_pod(outcome.job, 0.0), outcome.job.runtime_s
        if outcome.ended_s is not None:
            worth = value.job_value(pod, runtime, outcome.ended_s, prices)
            earned += worth * outcome.job.completions
            credits += (value.price(pod, runtime, prices) - worth) * outcome.job.completions
        if lateness_s(outcome, seconds) is not None:
            health.append(value.health(pod, outcome.ended_s or seconds))
            satisfaction.append(value.satisfaction(pod, outcome.ended_s or seconds))
    for service, qos in zip(scenario.services, service_qos.tolist(), strict=True):
        pod = service_pod(service, 0.0)
        worth = value.service_value(pod, seconds, qos, prices)
        earned += worth
        credits += value.price(pod, seconds, prices) - worth
    return {
        "value": earned,
        "credits": credits,
        "health": float(np.mean(health or 1.0)),
        "satisfaction": float(np.mean(satisfaction or 1.0)),
    }
