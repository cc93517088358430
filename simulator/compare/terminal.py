"""A comparison as one table in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from policies.model.wording import count
from simulator.compare.comparison import Comparison
from simulator.compare.figures import figures_for, side_by_side
from simulator.scenario.model import Scenario


def described(scenario: Scenario) -> str:
    days = scenario.hours / 24
    length = count(int(days), "day") if days.is_integer() else f"{scenario.hours:g} h"
    sizes = {
        "node": len(scenario.named_nodes()),
        "service": len(scenario.services),
        "job": len(scenario.jobs_to_run()),
    }
    return ", ".join([length, *(count(number, noun) for noun, number in sizes.items() if number)])


def print_comparison(comparison: Comparison) -> None:
    headings, *rows = side_by_side(comparison, figures_for(comparison))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for position, heading in enumerate(headings):
        first, _, last = heading.rpartition(" ")
        table.add_column(f"{first}\n{last}", justify="right" if position else "left", no_wrap=True)
    for row in rows:
        table.add_row(*row, style="bold" if row[0] == comparison.subject else None)
    # Wide enough that no figure is ever cut short.
    console = Console(markup=False, highlight=False, width=200)
    console.print(f"Simulated {comparison.scenario.name}: {described(comparison.scenario)}\n")
    console.print(table)
    for policy in comparison.results:
        if shortfalls := comparison.shortfalls(policy):
            console.print(f"{policy} against {comparison.baseline}: {', '.join(shortfalls)}.")
