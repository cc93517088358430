"""`wattshed simulate`: replay a scenario under one policy."""

from pathlib import Path
from typing import Annotated

import typer

from wattshed.options import ObjectiveFlag


def simulate(
    scenario: Annotated[Path, typer.Argument(help="A scenario.yaml, or its folder.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    policy: Annotated[str, typer.Option(help="The policy to replay.")] = "adaptive",
    baseline: Annotated[
        str | None,
        typer.Option(help="What to measure it against. Default: autoscale, or for it, spread."),
    ] = None,
    aim: ObjectiveFlag = None,
) -> None:
    """Replay a scenario under one policy.

    Writes summary.json, actions.csv and report.html.
    """
    from policies.model.envelope import Objective
    from simulator.compare.comparison import baseline_for, check_policies
    from simulator.compare.running import run_comparison
    from simulator.replay.output import write_result
    from simulator.report.page import write_report
    from simulator.scenario.reader import read_scenario
    from wattshed.terminal.comparison import print_comparison

    baseline = baseline or baseline_for(policy)
    check_policies([policy, baseline])
    replayed = read_scenario(scenario, Objective(aim) if aim else None)
    out.mkdir(parents=True, exist_ok=True)
    comparison = run_comparison(replayed, [policy], policy, baseline, with_bound=False)
    write_result(comparison.results[policy], out)
    write_report(comparison, out)
    print_comparison(comparison)
    typer.echo(f"\nWrote summary.json, actions.csv and report.html to {out}")
