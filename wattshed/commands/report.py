"""`wattshed report`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wattshed.options import Context, Kubeconfig, OperatorNamespace, on_cluster


def report(
    envelope: Annotated[str | None, typer.Argument(help="Default: all, deleted ones too.")] = None,
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="Default: this month so far.")
    ] = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="YYYY-MM-DD", help="The first day.")
    ] = None,
    last: Annotated[
        str | None,
        typer.Option("--until", metavar="YYYY-MM-DD", help="The last day, which is included."),
    ] = None,
    by: Annotated[
        str,
        typer.Option(
            metavar="namespace|label:KEY",
            help="A row for each namespace, or for each value of a label of the namespaces.",
        ),
    ] = "namespace",
    share_idle: Annotated[
        bool, typer.Option("--share-idle", help="Share idle energy out among the other rows.")
    ] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page to this file.")] = None,
    suggest: Annotated[
        bool,
        typer.Option("--suggest", help="Print only the WorkloadPolicy that would save the most."),
    ] = False,
    output: Annotated[
        Literal["text", "csv", "json"],
        typer.Option("--output", "-o", help="For a person, a spreadsheet or a program."),
    ] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: OperatorNamespace = None,
) -> None:
    """Show the energy, cost and carbon of each team, and what Wattshed saved."""
    import time

    from controller.kube.credentials import own_namespace
    from wattshed.report import wording
    from wattshed.report.period import read_period
    from wattshed.report.printing import csv_of, print_report
    from wattshed.report.reading import fetch_books
    from wattshed.report.suggesting import suggested_yaml
    from wattshed.report.summing import summed
    from wattshed.terminal.printer import plain

    period, where = read_period(month, first, last), namespace or own_namespace()
    books = on_cluster(kubeconfig, context, lambda api: fetch_books(api, where, envelope))
    found = summed(books, period, by, share_idle, time.time())
    if html:
        from wattshed.report.page import render

        html.write_text(render(found), encoding="utf-8")
        typer.echo(f"Wrote {html}", err=True)
    if suggest:
        typer.echo(suggested_yaml(found), nl=False)
    elif output == "json":
        typer.echo(found.model_dump_json(indent=2))
    elif output == "csv":
        typer.echo(csv_of(found), nl=False)
        for line in (wording.setting(found), *wording.warnings(found)):
            typer.echo(plain(line).plain, err=True)
    else:
        print_report(found)
