"""A report in the terminal, or as CSV."""

import csv
import io

from wattshed.report import tables, wording
from wattshed.report.model import Figures, Report
from wattshed.report.suggesting import observe_notes
from wattshed.terminal.printer import NOTICE, QUIET, Terminal

FORMULA_SIGNS = tuple("=+-@\t\r")


def print_report(report: Report) -> None:
    terminal = Terminal()
    terminal.say(wording.setting(report), QUIET)
    terminal.say(wording.headline(report), "bold")
    terminal.say(wording.basis(report))
    terminal.say()
    terminal.columns(
        (card.label, f"{card.value} {card.unit}".strip(), card.detail)
        for card in wording.cards(report)
    )
    terminal.say()
    terminal.table(tables.group_table(report), bold="Total")
    if len(report.envelopes) > 1:
        terminal.say()
        terminal.table(tables.envelope_table(report))
    for title, baseline, table in tables.savings(report):
        terminal.heading(title)
        terminal.say(baseline)
        terminal.table(table, bold="Total")
    for note in observe_notes(report):
        terminal.say(note)
    terminal.say()
    for warning in wording.warnings(report):
        terminal.say(warning, NOTICE)
    for note in wording.notes(report):
        terminal.say(note, QUIET)


def csv_of(report: Report) -> str:
    """One line for each group, and none for the total. What is unknown is left empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["group", *Figures.model_fields])
    for row in report.rows:
        name = f"'{row.group}" if row.group.startswith(FORMULA_SIGNS) else row.group
        writer.writerow([name, *(_cell(getattr(row, key)) for key in Figures.model_fields)])
    return text.getvalue()


def _cell(amount: float | None) -> str:
    return "" if amount is None else f"{round(amount, 9) + 0.0:.9f}".rstrip("0").rstrip(".")
