"""`wattshed import`: make a scenario's tables from a trace, a download or a live cluster."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from wattshed.commands import forecast
from wattshed.options import Context, Kubeconfig

if TYPE_CHECKING:
    from simulator.importers.imported import Imported

Out = Annotated[Path, Option(help="The scenario's folder. A scenario.yaml there is added to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace tables that are there already.")]
Skip = Annotated[
    str, Option(help="Start this far into the trace, such as 14d; keep it as history.")
]
Span = Annotated[str | None, Option(help="How much to take, such as 7d. Default: up to a year.")]
Slack = Annotated[
    str | None, Option(help="Give jobs a due date this long after they could end, such as 12h.")
]
Share = Annotated[
    float | None,
    Option(min=0.01, max=1, help="Let pods be resized down to this share of their CPU."),
]
Interruptible = Annotated[bool, Option("--interruptible", help="Let jobs be paused and resumed.")]

importing = typer.Typer(
    help="Make a scenario from a trace or a live cluster.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@importing.command()
def swf(
    log: Annotated[Path, Argument(help="The log, plain or gzipped.")],
    out: Out,
    skip: Skip = "0",
    span: Span = None,
    slack: Slack = None,
    min_cpu_share: Share = None,
    interruptible: Interruptible = False,
    pod_cpu: Annotated[int, Option(min=1, help="Cut wider jobs into pods of this many cores.")] = 8,
    overwrite: Overwrite = False,
) -> None:
    """Jobs from a log in the Standard Workload Format."""
    from simulator.importers.assumptions import Consent, Window
    from simulator.importers.swf import import_swf

    consent = Consent.from_flags(slack, min_cpu_share, interruptible)
    _save(import_swf(log, Window.from_flags(skip, span), consent, pod_cpu), out, overwrite)


@importing.command()
def bitbrains(
    files: Annotated[list[Path], Argument(help="A file for each machine, or their folder.")],
    out: Out,
    sizes: Annotated[
        Path | None, Option(help="The list of machines, if the files are merged tables.")
    ] = None,
    skip: Skip = "0",
    span: Span = None,
    min_cpu_share: Share = None,
    overwrite: Overwrite = False,
) -> None:
    """Services and their CPU use from Bitbrains traces."""
    from simulator.importers.assumptions import Consent, Window
    from simulator.importers.bitbrains import import_bitbrains

    window, consent = Window.from_flags(skip, span), Consent(min_cpu_share=min_cpu_share)
    _save(import_bitbrains(files, sizes, window, consent), out, overwrite)


@importing.command()
def alibaba(
    pods: Annotated[Path, Argument(help="The pod list.")],
    nodes: Annotated[Path, Argument(help="The node list.")],
    out: Out,
    skip: Skip = "0",
    span: Span = None,
    slack: Slack = None,
    min_cpu_share: Share = None,
    interruptible: Interruptible = False,
    overwrite: Overwrite = False,
) -> None:
    """Jobs and nodes, with their GPUs, from Alibaba's GPU trace of 2023."""
    from simulator.importers.alibaba import import_alibaba
    from simulator.importers.assumptions import Consent, Window

    consent = Consent.from_flags(slack, min_cpu_share, interruptible)
    _save(import_alibaba(pods, nodes, Window.from_flags(skip, span), consent), out, overwrite)


@importing.command()
def cluster(
    out: Out,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    span: Annotated[str, Option(help="How far back to go.")] = "7d",
    prometheus: Annotated[str | None, Option(help="Its URL, for the services' CPU use.")] = None,
    query: Annotated[
        str | None, Option(help="PromQL for cores by namespace and pod. Default: cAdvisor's.")
    ] = None,
    token_file: Annotated[Path | None, Option(help="A bearer token for Prometheus.")] = None,
    slack: Slack = None,
    min_cpu_share: Share = None,
    interruptible: Interruptible = False,
    overwrite: Overwrite = False,
) -> None:
    """Nodes, profiles, services and finished Jobs from a live cluster. It only reads."""
    import asyncio

    from simulator.importers.assumptions import Consent, seconds_of
    from simulator.importers.cluster.listing import import_cluster
    from simulator.importers.cluster.usage import History

    history = History(prometheus, query, token_file) if prometheus else None
    consent, span_s = (
        Consent.from_flags(slack, min_cpu_share, interruptible),
        seconds_of("--span", span),
    )
    _save(
        asyncio.run(import_cluster(kubeconfig, context, history, span_s, consent)), out, overwrite
    )


@importing.command()
def supply(
    invocation: typer.Context,
    file: forecast.File,
    out: Out,
    day: Annotated[
        datetime | None,
        Option(
            "--from", formats=["%Y-%m-%d"], help="The file's day to lay on the scenario's first."
        ),
    ] = None,
    series: forecast.Kind = "power",
    column: forecast.Column = None,
    forecast_column: Annotated[
        str | None, Option(help="The column of what was forecast a day ahead.")
    ] = None,
    unit: forecast.Unit = None,
    timezone: forecast.Zone = None,
    scale: forecast.Scale = None,
    time_column: forecast.TimeColumn = None,
    dates: forecast.Dates = None,
    decimal: forecast.Decimal = None,
    gaps: forecast.Gaps = None,
    period_end: forecast.PeriodEnd = False,
    panels: forecast.Panels = None,
    turbine: forecast.Turbine = None,
    overwrite: Overwrite = False,
) -> None:
    """Add renewable power, carbon intensity or prices to a scenario."""
    from simulator.importers.supply import import_supply
    from wattshed.forecast.flags import forecast_from

    curve, options = forecast_from({**invocation.params, "step": None})
    _save(
        import_supply(file, curve, options, forecast_column, day, out, overwrite),
        out,
        overwrite=True,
    )


def _save(imported: "Imported", out: Path, overwrite: bool) -> None:
    from simulator.importers.imported import save

    typer.echo("\n".join(save(imported, out, overwrite)))
