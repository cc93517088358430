"""`wattshed compare`: replay a scenario under several policies."""

from pathlib import Path
from typing import Annotated

import typer

from wattshed.options import ObjectiveFlag


def compare(
    scenario: Annotated[
        Path | None,
        typer.Argument(help="A scenario.yaml, or its folder. Default: a small made-up one."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="A policy, or `all`; repeat it. Default: spread, autoscale, adaptive."),
    ] = None,
    baseline: Annotated[str, typer.Option(help="What to measure against.")] = "autoscale",
    bound: Annotated[
        bool, typer.Option("--bound", help="Add what perfect foresight could reach.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for report.html, and each policy's summary and actions."),
    ] = None,
    aim: ObjectiveFlag = None,
) -> None:
    """Replay a scenario under several policies, and print one table."""
    from policies.model.envelope import Objective
    from simulator.compare.comparison import check_policies, chosen_policies, subject_among
    from simulator.compare.running import run_comparison
    from simulator.replay.output import write_result
    from simulator.report.page import write_report
    from simulator.scenario.bundled import bundled_scenario
    from simulator.scenario.reader import read_scenario, with_objective
    from wattshed.terminal.comparison import print_comparison

    policies = chosen_policies(policy or [])
    check_policies([*policies, baseline])
    objective = Objective(aim) if aim else None
    if scenario:
        replayed = read_scenario(scenario, objective)
    else:
        replayed = with_objective(bundled_scenario(), objective or Objective.GRID_ENERGY)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    subject = subject_among(policies, baseline)
    comparison = run_comparison(replayed, policies, subject, baseline, with_bound=bound)
    print_comparison(comparison)
    if out:
        for name, result in comparison.results.items():
            write_result(result, out / name)
        typer.echo(f"\nWrote {write_report(comparison, out)}")
