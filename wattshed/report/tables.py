"""A report's tables, which the terminal and the page share."""

from collections.abc import Collection, Iterator, Mapping
from itertools import repeat

from controller.api.accounts import QUANTITIES
from wattshed.report.model import Amounts, Figures, Report, Saving
from wattshed.report.rounding import adding_up, has_gap, marked, measured, number, percent
from wattshed.terminal.wording import length

Table = list[list[str]]  # under a row of headings
LEVERS = {
    "power_off": "Powering nodes off",
    "sizing": "Sizing pods",
    "shifting": "Shifting in time",
}


def group_heading(report: Report) -> str:
    return report.by.removeprefix("label:")


def group_table(report: Report) -> Table:
    rows = {row.group: row for row in report.rows}
    return _table(group_heading(report), report.currency, rows, report.total)


def day_table(report: Report) -> Table:
    rows, total = {str(row.day): row for row in report.days}, report.total
    of_energy = total.cost and total.cost - (report.demand_charge or 0.0)
    total = total.model_copy(update={"cost": of_energy})
    head, *body, _ = _table("day", report.currency, rows, total)
    for cells, row in zip(body, report.days, strict=True):
        if not row.counted_seconds:
            cells[1:] = ["-"] * (len(cells) - 1)
        cells += [_kilowatts(row.peak_watts), length(row.gap_seconds) if has_gap(row) else "-"]
    return [[*head, "peak kW", "not counted"], *body]


def envelope_table(report: Report) -> Table:
    rows = {row.name: row for row in report.envelopes}
    head, *body, _ = _table("envelope", None, rows, report.total)
    for cells, row in zip(body, report.envelopes, strict=True):
        cells += [_kilowatts(row.peak_watts), row.currency or "-", row.time_zone]
    return [[*head, "peak kW", "currency", "time zone"], *body]


def savings(report: Report) -> Iterator[tuple[str, str, Table]]:
    """The heading, the baseline and the table of each."""
    for title, saving in (("Saved", report.saved), ("Would have saved", report.would_have_saved)):
        if saving is not None:
            baseline = f"Modelled, against {saving.baseline}."
            baseline += " It leaves out the demand charge." * bool(report.demand_charge)
            yield title, baseline, _saving_table(saving, report.currency)


def _table(
    heading: str, currency: str | None, rows: Mapping[str, Figures], total: Figures
) -> Table:
    """The last row is the total."""
    every = [*rows.values(), total]
    energy, grid, cost, carbon = _amounts(rows.values(), total)
    columns = {
        "energy kWh": energy,
        "grid kWh": grid,
        "green": [percent(row.green_share) for row in every],
        f"cost {currency or ''}".strip(): [*map(marked, cost, every, repeat("unpriced_kwh"))],
        "carbon kg": [*map(marked, carbon, every, repeat("unrated_kwh"))],
        "measured": [percent(measured(row)) for row in every],
    }
    if total.due_dates_met + total.due_dates_missed:
        columns["due dates met"] = [_due_dates(row) for row in every]
    return [[heading, *columns], *map(list, zip([*rows, "Total"], *columns.values(), strict=True))]


def _saving_table(saving: Saving, currency: str | None) -> Table:
    columns = _amounts([getattr(saving, key) for key in LEVERS], saving.total)
    rows = [*map(list, zip([*LEVERS.values(), "Total"], *columns, strict=True))]
    if part := saving.needs_drivers:
        rows.append(["Of which needs drivers", *(each[-1] for each in _amounts([], part))])
    return [["by", "energy kWh", "grid kWh", f"cost {currency or ''}".strip(), "carbon kg"], *rows]


def _amounts(rows: Collection[Amounts], total: Amounts) -> list[list[str]]:
    """A column for each of QUANTITIES, with its total at the foot."""
    return [
        adding_up([getattr(row, key) for row in rows], getattr(total, key), 1 + (key == "cost"))
        for key in QUANTITIES
    ]


def _due_dates(row: Figures) -> str:
    due = row.due_dates_met + row.due_dates_missed
    return f"{row.due_dates_met:,} of {due:,}" if due else "-"


def _kilowatts(amount: float | None) -> str:
    return "-" if amount is None else number(amount / 1000, 2)
