"""What the dashboard shows, row by row."""

from collections.abc import Iterator

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    Panel,
    VariableOption,
    VariableRefresh,
)

from hack.dashboard.panels import SOURCE, About, figure, over_time, ranking

Panels = Iterator[Builder[Panel]]

CHOSEN = 'envelope=~"$envelope"'
JOULES_PER_KWH = "3.6e6"
BASELINE = (
    "The baseline is every node on with the present load spread evenly, as under kube-scheduler "
    "alone. Both sides are modelled from the nodes' profiles. Time shifting earns no credit."
)
NO_CARBON = "Needs grid.carbon"


def metric(name: str, *matchers: str) -> str:
    return f"wattshed_{name}{{{', '.join([CHOSEN, *matchers])}}}"


def summed(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def now(name: str, *matchers: str, by: str = "") -> str:
    return summed(metric(name, *matchers), by)


def rate(name: str, by: str = "") -> str:
    return summed(f"rate({metric(name)}[$__rate_interval])", by)


def total(name: str, *matchers: str, by: str = "") -> str:
    """Over the dashboard's time range, and across restarts and changes of leader."""
    return summed(f"increase({metric(name, *matchers)}[$__range])", by)


def _headline() -> Panels:
    energy, grid = total("energy_joules_total"), total("energy_joules_total", 'source="grid"')
    baseline = total("baseline_energy_joules_total")
    saved = f"({baseline} - {total('modelled_energy_joules_total')})"
    on_time = total("batch_jobs_total", 'outcome="on_time"')
    due = total("batch_jobs_total", 'outcome=~"on_time|late"')
    neutral: dict[float | None, str] = {None: "text"}
    for about, query, colours in (
        (
            About("Green share", "percentunit", "Energy in this range that was not the grid's."),
            f"1 - {grid} / {energy}",
            {None: "green"},
        ),
        (
            About("Energy", "kwatth", "All that the site used in this range, with PUE."),
            f"{energy} / {JOULES_PER_KWH}",
            neutral,
        ),
        (
            About("Saved against all nodes on (modelled)", "percentunit", BASELINE),
            f"{saved} / {baseline}",
            {None: "text", 0.01: "green"},
        ),
        (
            About("Carbon", "massg", "CO2 from grid energy in this range.", NO_CARBON),
            total("carbon_grams_total"),
            neutral,
        ),
        (
            About("Due dates met", "percentunit", "Of jobs that succeeded.", "None were due"),
            f"{on_time} / ({due} > 0)",
            {None: "red", 0.9: "orange", 0.99: "green"},
        ),
        (
            About("Draw that is measured", "percentunit", "The rest comes from profiles."),
            f"sum({metric('power_measured_ratio')} * {metric('power_watts')})"
            f" / {now('power_watts')}",
            neutral,
        ),
    ):
        yield figure(about, query, colours, across=6)


def _power() -> Panels:
    yield over_time(
        About(
            "Supply, draw and limit",
            "watt",
            "The envelope is renewable power, the battery and the grid limit together. It sums "
            "only envelopes that have a grid limit, so choose one to compare it with the draw.",
        ),
        {
            "Draw": now("power_watts"),
            "Renewable": now("renewable_watts"),
            "Forecast": now("renewable_forecast_watts"),
            "Envelope": now("envelope_watts"),
            "Grid limit": now("grid_limit_watts"),
        },
        across=2,
        colours={
            "Draw": "blue",
            "Renewable": "yellow",
            "Forecast": "orange",
            "Envelope": "red",
            "Grid limit": "purple",
        },
    )
    yield over_time(
        About("Energy by source", "watt", "As mean power. Renewable first, then the battery."),
        {"{{source}}": rate("energy_joules_total", by="source")},
        across=2,
        colours={"renewable": "green", "battery": "super-light-blue", "grid": "#8e99a6"},
        stacked=True,
    )
    yield over_time(
        About("Green share over time", "percentunit", "The draw that is not the grid's."),
        {"{{envelope}}": f"max by (envelope) ({metric('green_share_ratio')})"},
        across=3,
    ).max(1)
    yield over_time(
        About("Draw against all nodes on (modelled)", "watt", BASELINE),
        {
            "All nodes on": now("baseline_power_watts"),
            "With Wattshed": now("modelled_power_watts"),
            "Enforce would save": now("observe_saved_watts"),
        },
        across=3,
        colours={"All nodes on": "#8e99a6", "With Wattshed": "blue", "Enforce would save": "green"},
    )
    yield over_time(
        About("Nodes by state", "short", "Draining nodes are cordoned, and about to go off."),
        {"{{state}}": now("nodes", by="state")},
        across=3,
        colours={
            "on": "blue",
            "draining": "yellow",
            "stopping": "orange",
            "off": "#8e99a6",
            "booting": "green",
        },
        stacked=True,
    ).decimals(0)


def _contract() -> Panels:
    yield over_time(
        About(
            "Grid draw, curtailments and the peak",
            "watt",
            "The peak is this month's highest mean of a quarter hour, which a demand charge bills.",
        ),
        {
            "From the grid": now("grid_watts"),
            "Curtailed to": now("curtailment_limit_watts"),
            "Month's peak": now("month_peak_watts"),
        },
        across=3,
        colours={"From the grid": "#8e99a6", "Curtailed to": "red", "Month's peak": "purple"},
    )
    yield ranking(
        About("Curtailments that ended", "short", "In this range, by outcome."),
        f"round({total('curtailments_total', by='outcome')})",
        "outcome",
        "blue",
        across=3,
    )
    yield over_time(
        About("Grid price", "short", "For a kWh, in the tariff's currency.", "Needs grid.price"),
        {"{{envelope}}": f"max by (envelope) ({metric('grid_price_per_kwh')})"},
        across=3,
    )


def _work() -> Panels:
    yield over_time(
        About("Waiting pods", "short", "By the reason in their condition."),
        {"{{reason}}": now("waiting_pods", by="reason")},
        across=3,
        stacked=True,
    ).decimals(0)
    yield over_time(
        About(
            "Due dates at risk", "short", "Jobs expected to be late; wattshed status names them."
        ),
        {"Jobs": now("due_dates_at_risk")},
        across=3,
        colours={"Jobs": "red"},
    ).decimals(0)
    yield ranking(
        About("Jobs that ended", "short", "Batch pods in this range, by outcome."),
        f"round({total('batch_jobs_total', by='outcome')})",
        "outcome",
        "blue",
        across=3,
    )
    yield over_time(
        About("Service QoS (modelled)", "percentunit", "CPU received over CPU wanted."),
        {"{{envelope}}": f"min by (envelope) ({metric('service_qos_ratio')})"},
        across=2,
    ).max(1)
    yield over_time(
        About("Throttling and sizing", "short", "Of pods that consented with min-cpu."),
        {
            "Throttled pods": now("throttled_pods"),
            "Cores freed by lower requests": now("released_request_cores"),
        },
        across=2,
    )
    yield over_time(
        About("Capped nodes", "short", "Of nodes whose profile has powerCap."),
        {"Capped": now("capped_nodes"), "Caps fail": now("uncappable_nodes")},
        across=2,
        colours={"Caps fail": "red"},
    ).decimals(0)
    yield over_time(
        About("Withheld by caps (modelled)", "watt", "What the site would draw on top."),
        {"Withheld": now("cap_withheld_watts")},
        across=2,
    )


def _namespaces() -> Panels:
    label = "workload_namespace"
    split = "The ten largest in this range. A node's share goes to its pods by their CPU use."
    yield ranking(
        About("Energy by namespace", "kwatth", split),
        f"topk(10, {total('namespace_energy_joules_total', by=label)}) / {JOULES_PER_KWH}",
        label,
        "blue",
        across=2,
    )
    yield ranking(
        About("Carbon by namespace", "massg", split, NO_CARBON),
        f"topk(10, {total('namespace_carbon_grams_total', by=label)})",
        label,
        "#8e99a6",
        across=2,
    )


def _knowledge() -> Panels:
    def error(name: str) -> str:
        return f"max by (model) ({metric(name)})"

    yield over_time(
        About(
            "Model error against declared values",
            "percentunit",
            "Each learned model's error on new data, over the error of what was declared or "
            "forecast. Below 100% the model is the better one.",
            "No model has been scored yet",
        ),
        {"{{model}}": f"{error('model_error')} / ({error('model_declared_error')} > 0)"},
        across=2,
    )
    yield over_time(
        About("Forecast left", "s", "How far ahead each forecast still reaches.", "No forecast"),
        {
            "{{envelope}} {{series}}": "clamp_min(max by (envelope, series) "
            f"({metric('forecast_end_timestamp_seconds')}) - time(), 0)"
        },
        across=2,
    )


def _operator() -> Panels:
    faults: dict[float | None, str] = {None: "green", 1: "red"}
    checked = 'condition=~"Ready|WithinEnvelope|PolicyHealthy|TelemetryHealthy"'
    yield figure(
        About("Leaders", "short", "Exactly one replica should lead.", "None is scraped"),
        "sum(wattshed_leader)",
        {None: "red", 1: "green", 2: "red"},
        across=4,
    )
    yield figure(
        About("Failing conditions", "short", "wattshed status gives the reasons."),
        f"sum(1 - {metric('envelope_condition', checked)})",
        faults,
        across=4,
    )
    yield figure(
        About("Stale forecasts", "short", "Expired, invalid or failing.", "No forecast"),
        now("forecast_stale"),
        faults,
        across=4,
    )
    yield figure(
        About("Failed boots and shutdowns", "short", "In this range."),
        "round({})".format(total("node_failures_total", 'step=~"boot|shutdown"')),
        faults,
        across=4,
    )

    def slowest(histogram: str, by: str) -> str:
        buckets = f"rate(wattshed_{histogram}_duration_seconds_bucket[$__rate_interval])"
        return f"histogram_quantile(0.99, {summed(buckets, by)})"

    yield over_time(
        About("Time to decide and bind", "s", "The 99th percentile."),
        {"{{step}}": slowest("step", "le, step"), "bind": slowest("binding", "le")},
        across=3,
    )
    yield over_time(
        About("Decisions and API writes", "ops", "Across all envelopes."),
        {
            "{{action}}": summed("rate(wattshed_actions_total[$__rate_interval])", "action"),
            "API writes": summed("rate(wattshed_api_writes_total[$__rate_interval])"),
        },
        across=3,
    )
    yield over_time(
        About("Memory", "bytes", "Resident, for each replica."),
        {"{{instance}}": "process_resident_memory_bytes and on (job, instance) wattshed_leader"},
        across=3,
    )


ROWS = {
    "In this time range": _headline,
    "Power": _power,
    "The grid contract": _contract,
    "Work": _work,
    "Namespaces": _namespaces,
    "Forecasts and models": _knowledge,
    "The operator": _operator,
}


def dashboard_json() -> str:
    envelope = (
        dashboard.QueryVariable("envelope")
        .label("Envelope")
        .datasource(SOURCE)
        .query("label_values(wattshed_power_watts, envelope)")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(selected=True, text="All", value="$__all"))
    )
    board = (
        dashboard.Dashboard("Wattshed")
        .uid("wattshed")
        .description("Made from hack/dashboard/ by `python -m hack.generate`.")
        .tags(["wattshed", "kubernetes", "energy"])
        .time("now-24h", "now")
        .refresh("1m")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(envelope)
    )
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title))
        for panel in panels():
            board.with_panel(panel)
    built = board.build()
    for number, each in enumerate(built.panels or (), 1):
        each.id_val = number
    return JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"
