"""The `wattshed` command: gathers the commands and turns expected failures into one line."""

import importlib
import pkgutil
import sys

import typer

from controller.errors import UserError
from wattshed import commands

# The extra that installs each module which the operator itself can do without.
EXTRAS = {
    "cryptography": "demo",
    "rattler": "demo",
    "openpyxl": "files",
    "pandas": "files",
    "xlrd": "files",
    "jinja2": "report",
    "pvlib": "weather",
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def wattshed() -> None:
    """Run batch pods on green power, pack services, and switch idle nodes off."""


for module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{module.name}").register(app)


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
