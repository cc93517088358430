"""The `wattshed` command: gathers the commands and turns expected failures into one line."""

import sys
from typing import Annotated

import typer

from controller.errors import UserError
from wattshed import __version__
from wattshed.commands.compare import compare
from wattshed.commands.curtail import curtail
from wattshed.commands.demo import demo
from wattshed.commands.explain import explain
from wattshed.commands.forecast import forecast
from wattshed.commands.importing import importing
from wattshed.commands.plan import plan
from wattshed.commands.report import report
from wattshed.commands.restore import restore
from wattshed.commands.run import run
from wattshed.commands.simulate import simulate
from wattshed.commands.status import status
from wattshed.commands.wake import wake

# The extra that installs each module which the operator itself can do without.
EXTRAS = {
    "rattler": "demo",
    "openpyxl": "files",
    "xlrd": "files",
    "jinja2": "report",
    "pvlib": "weather",
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
# In the order in which an admin meets them, which is their order in the help.
for command in (
    demo,
    compare,
    simulate,
    run,
    status,
    explain,
    plan,
    report,
    curtail,
    wake,
    restore,
):
    app.command()(command)
app.add_typer(forecast, name="forecast")
app.add_typer(importing, name="import")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"wattshed {__version__}")
        raise typer.Exit


@app.callback()
def wattshed(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run batch pods on green power, pack services, and switch idle nodes off."""


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"wattshed: {error}")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        sys.exit(
            f"wattshed: this command needs {error.name}; "
            f"install Wattshed with the [{EXTRAS[error.name]}] or [all] extra"
        )
