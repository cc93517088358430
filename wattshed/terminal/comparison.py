"""A comparison as one table in the terminal."""

from simulator.compare.comparison import Comparison
from simulator.compare.figures import described, figures_for, side_by_side
from wattshed.terminal.printer import Terminal


def print_comparison(comparison: Comparison) -> None:
    terminal = Terminal()
    terminal.say(f"Simulated {comparison.scenario.name}: {described(comparison.scenario)}")
    terminal.say()
    terminal.table(side_by_side(comparison, figures_for(comparison)), bold=comparison.subject)
    for policy in comparison.results:
        if shortfalls := comparison.shortfalls(policy):
            terminal.say(f"{policy} against {comparison.baseline}: {', '.join(shortfalls)}.")
