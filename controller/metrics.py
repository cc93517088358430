"""Every metric, and the reference page that is made from them."""

import math
from typing import TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    Summary,
    disable_created_metrics,
)
from prometheus_client.metrics import MetricWrapperBase

NO_ENVELOPE = "(none)"
INTRODUCTION = f"""# Metrics

`wattshed run` serves these at `/metrics`. Only the leader exports those with an `envelope` label,
so sum over replicas. Nodes that no envelope selects are under `envelope="{NO_ENVELOPE}"`.
`python -m hack.generate` writes this page from `controller/metrics.py`.
"""

M = TypeVar("M", bound=MetricWrapperBase)

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
disable_created_metrics()  # type: ignore[no-untyped-call]

_SECTIONS: dict[str, list[tuple[MetricWrapperBase, str, tuple[str, ...], str]]] = {}


class _Section:
    """Declares metrics under one heading of the reference page."""

    def __init__(self, title: str, *labels: str) -> None:
        self._rows, self._labels = _SECTIONS.setdefault(title, []), labels

    def __call__(self, kind: type[M], name: str, meaning: str, *more: str) -> M:
        name, labels = f"wattshed_{name}", (*self._labels, *more)
        metric = kind(name, meaning, labels, registry=REGISTRY)
        self._rows.append((metric, name, labels, meaning))
        return metric


_power = _Section("Power", "envelope")
POWER = _power(
    Gauge,
    "power_watts",
    "The site's draw with PUE: measured for nodes that report, modelled for the rest.",
)
MEASURED = _power(
    Gauge,
    "power_measured_ratio",
    "The share of that draw which is measured. At 0, all of it comes from profiles.",
)
MODELLED = _power(Gauge, "modelled_power_watts", "The site's draw by the nodes' profiles alone.")
RENEWABLE = _power(Gauge, "renewable_watts", "Renewable power: measured, else forecast, else 0.")
RENEWABLE_MEASURED = _power(
    Gauge, "renewable_measured", "1 if renewable power is measured, else 0."
)
RENEWABLE_FORECAST = _power(
    Gauge, "renewable_forecast_watts", "The forecast for now. Absent without one."
)
GRID = _power(Gauge, "grid_watts", "The draw that neither renewable power nor the battery covers.")
GRID_LIMIT = _power(
    Gauge, "grid_limit_watts", "The grid limit, with any curtailment. Absent without one."
)
ENVELOPE = _power(
    Gauge, "envelope_watts", "The most that the site may draw. Absent without a grid limit."
)
OVER_ENVELOPE = _power(
    Gauge, "over_envelope_watts", "How far the draw is above the envelope, or 0."
)
BATTERY = _power(Gauge, "battery_joules", "The battery's reported charge. Absent without one.")
GREEN_SHARE = _power(
    Gauge, "green_share_ratio", "The share of the present draw that does not come from the grid."
)

_contract = _Section("Curtailments and the peak", "envelope")
CURTAILED = _contract(
    Gauge, "curtailment_limit_watts", "The limit of the curtailment under way. Absent without one."
)
CURTAILMENTS = _contract(
    Counter, "curtailments_total", "Those that have ended: Met, Missed or Unknown.", "outcome"
)
CURTAILMENT_MET = _contract(
    Gauge,
    "curtailment_met",
    "1 if the latest window of this name was met, 0 if missed, else absent. The basis is Measured, "
    "Modelled or Mixed.",
    "curtailment",
    "basis",
)
CURTAILMENT_PEAK = _contract(
    Gauge, "curtailment_peak_watts", "The highest grid draw in it.", "curtailment", "basis"
)
CURTAILMENT_OVER = _contract(
    Gauge, "curtailment_over_joules", "The energy above its limit.", "curtailment", "basis"
)
PEAK = _contract(
    Gauge, "month_peak_watts", "This month's highest mean grid draw of a quarter hour."
)
DEMAND_CHARGE = _contract(
    Gauge, "month_demand_charge", "What that peak costs. Absent without grid.demandCharge."
)

_energy = _Section("Energy, carbon and cost", "envelope")
ENERGY = _energy(
    Counter, "energy_joules_total", "Energy used, by source: renewable, battery or grid.", "source"
)
OVER_ENERGY = _energy(
    Counter, "over_limit_energy_joules_total", "Grid energy above the grid limit."
)
CARBON_INTENSITY = _energy(
    Gauge, "grid_carbon_grams_per_kwh", "The grid's carbon intensity. Absent if unknown."
)
PRICE = _energy(Gauge, "grid_price_per_kwh", "The price of grid energy. Absent if unknown.")
CARBON = _energy(
    Counter, "carbon_grams_total", "CO2 from grid energy, while its intensity is known."
)
COST = _energy(
    Counter,
    "cost_total",
    "Money for grid energy, by direction: paid, or earned at negative prices.",
    "direction",
)
NAMESPACE_ENERGY = _energy(
    Counter,
    "namespace_energy_joules_total",
    "Each node's energy, split by its pods' CPUs and devices. What no pod has is (idle), and "
    "namespaces after the first 500 are (other).",
    "workload_namespace",
)
NAMESPACE_CARBON = _energy(
    Counter, "namespace_carbon_grams_total", "Carbon, split in the same way.", "workload_namespace"
)

_savings = _Section("Savings", "envelope")
BASELINE = _savings(
    Gauge,
    "baseline_power_watts",
    "The modelled draw of the baseline: every node on, and the present load spread evenly. It "
    "does not credit time shifting.",
)
BASELINE_ENERGY = _savings(Counter, "baseline_energy_joules_total", "The baseline's energy.")
MODELLED_ENERGY = _savings(
    Counter,
    "modelled_energy_joules_total",
    "The site's energy by the same model. The saving is the baseline's less this.",
)
WOULD_SAVE = _savings(
    Gauge, "observe_saved_watts", "In Observe mode, how much less Enforce would draw, by the model."
)
WOULD_SAVE_ENERGY = _savings(
    Counter,
    "observe_saved_energy_joules_total",
    "In Observe mode, the energy that Enforce would have saved.",
)

_nodes = _Section("Nodes", "envelope")
NODES = _nodes(Gauge, "nodes", "Nodes by state: on, draining, stopping, off or booting.", "state")
POWER_OFFS = _nodes(Counter, "node_power_offs_total", "Nodes powered off.")
NODE_FAILURES = _nodes(
    Counter,
    "node_failures_total",
    "Failures by step: boot, drain, shutdown, cap, or a call to the driver.",
    "step",
)
CAPPED_NODES = _nodes(
    Gauge, "capped_nodes", "Nodes on which a power cap of Wattshed's is in force."
)
CAP_WITHHELD = _nodes(
    Gauge, "cap_withheld_watts", "How much more the site would draw without caps, by the model."
)
UNCAPPABLE_NODES = _nodes(
    Gauge, "uncappable_nodes", "Nodes with powerCap whose BMC lacks, refuses or ignores caps."
)
CAP_WRITES = _nodes(Counter, "cap_writes_total", "Power caps that were set, changed or lifted.")

_work = _Section("Work", "envelope")
WAITING = _work(Gauge, "waiting_pods", "Pending pods, by the reason in their condition.", "reason")
THROTTLED = _work(Gauge, "throttled_pods", "Running pods whose CPU limit has been lowered.")
RELEASED_CORES = _work(
    Gauge,
    "released_request_cores",
    "CPU that running pods declared and that lowered requests have freed.",
)
AT_RISK = _work(Gauge, "due_dates_at_risk", "Jobs that are expected to miss their due date.")
JOBS = _work(
    Counter,
    "batch_jobs_total",
    "Batch pods that ended, by outcome: on_time, late, no_due_date, failed or interrupted.",
    "outcome",
)
JOB_WAIT = _work(
    Summary, "batch_job_wait_seconds", "From release to start, of jobs that succeeded."
)
JOB_HEALTH = _work(
    Summary,
    "batch_job_health_ratio",
    "Berral's health of jobs that succeeded: the time allowed over the time taken, at most 1.",
)
JOB_SATISFACTION = _work(
    Summary,
    "batch_job_satisfaction_ratio",
    "Berral's satisfaction: 1 up to the due date, and 0 at twice the time allowed.",
)
EXPECTED_HEALTH = _work(
    Gauge,
    "batch_expected_health_ratio",
    "The mean health of unfinished jobs, if each goes on as it is going.",
)
QOS = _work(
    Gauge,
    "service_qos_ratio",
    "CPU received over CPU wanted, as a mean over opted-in services. Modelled: what a "
    "throttled service wants cannot be measured.",
)
VALUE = _work(
    Counter,
    "value_total",
    "What the work earned at spec.prices, after credits, by class: batch or service.",
    "class",
)
CREDITS = _work(
    Counter, "credits_total", "What is owed for lateness and lost QoS, by class.", "class"
)

_knowledge = _Section("Forecasts and models", "envelope")
FORECAST_STALE = _knowledge(
    Gauge,
    "forecast_stale",
    "1 if a forecast is expired or invalid or its source is failing, by series: renewable, "
    "carbon or price. Absent for one that is not configured.",
    "series",
)
FORECAST_END = _knowledge(
    Gauge, "forecast_end_timestamp_seconds", "When each forecast runs out.", "series"
)
MODEL_ERROR = _knowledge(
    Gauge, "model_error", "Each learned model's recent error on new data.", "model", "unit"
)
DECLARED_ERROR = _knowledge(
    Gauge,
    "model_declared_error",
    "The error of the declared value on the same data.",
    "model",
    "unit",
)
MODEL_COVERAGE = _knowledge(
    Gauge, "model_coverage_ratio", "The share of outcomes within the model's 90% quantile.", "model"
)
MODEL_IN_USE = _knowledge(
    Gauge, "model_in_use", "1 while the model beats the declared value and is used.", "model"
)

_operator = _Section("The operator")
LEADER = _operator(Gauge, "leader", "1 on the replica that may act.")
STALE = _operator(
    Gauge,
    "cache_stale",
    "1 while the leader may be missing changes. Nothing is powered off or evicted meanwhile.",
)
CONDITION = _operator(
    Gauge,
    "envelope_condition",
    "Each condition of an envelope's status: 1 if true.",
    "envelope",
    "condition",
)
POLICY_ERRORS = _operator(
    Counter,
    "policy_errors_total",
    "Exceptions in a policy, by step: place, tend or plan.",
    "envelope",
    "step",
)
INTERNAL_ERRORS = _operator(
    Counter,
    "internal_errors_total",
    "Exceptions that cost one turn of a loop or one object, by step. Each is a bug; see the log.",
    "step",
)
ADMISSIONS = _operator(
    Counter,
    "admissions_total",
    "New pods that the webhook was asked about, by result: gated or unchanged.",
    "result",
)
ACTIONS = _operator(Counter, "actions_total", "Decisions, by action.", "action")
ACTION_FAILURES = _operator(
    Counter, "action_failures_total", "Actions on pods that failed.", "action"
)
API_WRITES = _operator(
    Counter, "api_writes_total", "Writes sent to the API server, apart from the Lease's."
)
BINDING_SECONDS = _operator(
    Histogram,
    "binding_duration_seconds",
    "From the decision to bind a pod until the API server has accepted it.",
)
STEP_SECONDS = _operator(
    Histogram, "step_duration_seconds", "The time of one step: place, tend, plan or train.", "step"
)


def label(envelope: str | None) -> str:
    return envelope or NO_ENVELOPE


def set_or_drop(gauge: Gauge, value: float | None, *labels: str) -> None:
    if value is None or not math.isfinite(value):
        gauge.remove(*labels)
    else:
        gauge.labels(*labels).set(value)


def drop(envelope: str) -> None:
    """Stop exporting an envelope that is gone, or is now another replica's."""
    for rows in _SECTIONS.values():
        for metric, _, labels, _ in rows:
            if "envelope" in labels:
                metric.remove_by_labels({"envelope": envelope})


def reference_page() -> str:
    lines = [INTRODUCTION]
    for title, rows in _SECTIONS.items():
        lines += [f"## {title}\n", "| Metric | Type | Labels | Meaning |", "|---|---|---|---|"]
        for metric, name, labels, meaning in rows:
            kind = type(metric).__name__.lower()
            lines.append(f"| `{name}` | {kind} | {', '.join(labels)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)
