"""`wattshed simulate`: replay a scenario under one policy."""

from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    @app.command()
    def simulate(
        scenario: Annotated[Path, typer.Argument(help="A scenario.yaml, or its folder.")],
        out: Annotated[Path, typer.Option(help="The folder to write to.")],
        policy: Annotated[str, typer.Option(help="The policy to replay.")] = "adaptive",
    ) -> None:
        """Replay a scenario under one policy; write summary.json, actions.csv and report.html."""
        from simulator.replay.output import write_result
        from simulator.replay.run import replay_preset
        from simulator.scenario.reader import read_scenario

        result = replay_preset(read_scenario(scenario), policy)
        write_result(result, out)
        typer.echo((out / "summary.json").read_text())
