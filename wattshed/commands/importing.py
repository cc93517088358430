"""`wattshed import`: make a scenario's tables from a trace, a download or a live cluster."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from wattshed.forecast.flags import File, FileFlags
from wattshed.options import Context, Kubeconfig, on_cluster, seconds_of, with_flag_groups

if TYPE_CHECKING:
    from simulator.importers.assumptions import Consent, Window
    from simulator.importers.imported import Imported

Share = Annotated[
    float | None,
    Option(min=0.01, max=1, help="Let pods be resized down to this share of their CPU."),
]
PodCpu = Annotated[int, Option(min=1, help="Cut wider jobs into pods of this many cores.")]


@dataclass(frozen=True)
class Destination:
    out: Annotated[Path, Option(help="The scenario's folder. A scenario.yaml there is added to.")]
    overwrite: Annotated[bool, Option("--overwrite", help="Replace tables there.")] = False

    def save(self, imported: "Imported") -> None:
        from simulator.importers.imported import save

        typer.echo("\n".join(save(imported, self.out, self.overwrite)))


@dataclass(frozen=True)
class WindowFlags:
    skip: Annotated[
        str, Option(help="Start this far into the trace, such as 14d; keep it as history.")
    ] = "0"
    span: Annotated[
        str | None, Option(help="How much to take, such as 7d. Default: up to a year.")
    ] = None

    def value(self) -> "Window":
        from simulator.importers.assumptions import Window

        span_s = None if self.span is None else seconds_of("--span", self.span)
        return Window(seconds_of("--skip", self.skip), span_s)


@dataclass(frozen=True)
class ConsentFlags:
    slack: Annotated[
        str | None, Option(help="Give jobs a due date this long after they could end, such as 12h.")
    ] = None
    min_cpu_share: Share = None
    interruptible: Annotated[bool, Option("--interruptible", help="Let jobs be paused.")] = False

    def value(self) -> "Consent":
        from simulator.importers.assumptions import Consent

        slack_s = None if self.slack is None else seconds_of("--slack", self.slack)
        return Consent(slack_s, self.min_cpu_share, self.interruptible)


importing = typer.Typer(
    help="Make a scenario from a trace or a live cluster.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@importing.command()
@with_flag_groups
def swf(
    log: Annotated[Path, Argument(help="The log, plain or gzipped.")],
    destination: Destination,
    window: WindowFlags,
    consent: ConsentFlags,
    pod_cpu: PodCpu = 8,
) -> None:
    """Jobs from a log in the Standard Workload Format."""
    from simulator.importers.swf import import_swf

    destination.save(import_swf(log, window.value(), consent.value(), pod_cpu))


@importing.command()
@with_flag_groups
def sacct(
    log: Annotated[Path, Argument(help="What sacct printed; - is standard input.")],
    destination: Destination,
    window: WindowFlags,
    consent: ConsentFlags,
    pod_cpu: PodCpu = 8,
    timezone: Annotated[
        str | None, Option(help="The zone that sacct ran in. Default: UTC.")
    ] = None,
) -> None:
    """Jobs, with their GPUs, from Slurm's accounting.

    Make the file with: sacct -aXP -S now-30days -o JobID,User,Submit,Start,End,Timelimit,AllocTRES
    """
    from simulator.importers.sacct import import_sacct

    destination.save(import_sacct(log, window.value(), consent.value(), pod_cpu, timezone))


@importing.command()
@with_flag_groups
def bitbrains(
    files: Annotated[list[Path], Argument(help="A file for each machine, or their folder.")],
    destination: Destination,
    window: WindowFlags,
    sizes: Annotated[
        Path | None, Option(help="The list of machines, if the files are merged tables.")
    ] = None,
    min_cpu_share: Share = None,
) -> None:
    """Services and their CPU use from Bitbrains traces."""
    from simulator.importers.bitbrains import import_bitbrains

    consent = ConsentFlags(min_cpu_share=min_cpu_share)
    destination.save(import_bitbrains(files, sizes, window.value(), consent.value()))


@importing.command()
@with_flag_groups
def alibaba(
    pods: Annotated[Path, Argument(help="The pod list.")],
    nodes: Annotated[Path, Argument(help="The node list.")],
    destination: Destination,
    window: WindowFlags,
    consent: ConsentFlags,
) -> None:
    """Jobs and nodes, with their GPUs, from Alibaba's GPU trace of 2023."""
    from simulator.importers.alibaba import import_alibaba

    destination.save(import_alibaba(pods, nodes, window.value(), consent.value()))


@importing.command()
@with_flag_groups
def cluster(
    destination: Destination,
    consent: ConsentFlags,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    span: Annotated[str, Option(help="How far back to go.")] = "7d",
    prometheus: Annotated[str | None, Option(help="Its URL, for the services' CPU use.")] = None,
    query: Annotated[
        str | None, Option(help="PromQL for cores by namespace and pod. Default: cAdvisor's.")
    ] = None,
    token_file: Annotated[Path | None, Option(help="A bearer token for Prometheus.")] = None,
) -> None:
    """Nodes, profiles, services and finished Jobs from a live cluster. It only reads."""
    from simulator.importers.cluster.listing import import_cluster
    from simulator.importers.cluster.usage import UsageSource

    history = UsageSource(prometheus, query, token_file) if prometheus else None
    window, terms = WindowFlags(span=span).value(), consent.value()
    destination.save(
        on_cluster(kubeconfig, context, lambda api: import_cluster(api, history, window, terms))
    )


@importing.command()
@with_flag_groups
def supply(
    file: File,
    destination: Destination,
    reading: FileFlags,
    day: Annotated[
        datetime | None,
        Option(
            "--from", formats=["%Y-%m-%d"], help="The file's day to lay on the scenario's first."
        ),
    ] = None,
    forecast_column: Annotated[
        str | None, Option(help="The column of what was forecast a day ahead.")
    ] = None,
) -> None:
    """Add renewable power, carbon intensity or prices to a scenario."""
    from simulator.importers.supply import import_supply

    out, options = destination.out, reading.options()
    imported = import_supply(file, options, forecast_column, day, out, destination.overwrite)
    Destination(out, overwrite=True).save(imported)  # it holds the table's other columns too
