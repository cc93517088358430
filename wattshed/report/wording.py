"""A report's words, which the terminal and the page share."""

import calendar
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import NamedTuple

from controller.api.accounts import IDLE, MAX_ROWS, OTHER
from policies.model.wording import some
from wattshed.report.model import EnvelopeRow, Report
from wattshed.report.rounding import (
    PARTLY,
    UNKNOWN,
    has_gap,
    marked,
    measured,
    notable,
    number,
    percent,
)
from wattshed.report.summing import DEMAND_CHARGE, UNLABELLED
from wattshed.report.tables import group_heading
from wattshed.terminal.wording import length, watts


class Card(NamedTuple):
    label: str
    value: str
    unit: str = ""
    detail: str = ""


def period(report: Report) -> str:
    first, last = report.first_day, report.last_day
    if first == last:
        return f"{_day(first)} {first.year}"
    if (first.year, first.month) != (last.year, last.month):
        return f"{_day(first)} {first.year} to {_day(last)} {last.year}"
    whole = (first.day, last.day) == (1, calendar.monthrange(last.year, last.month)[1])
    return f"{last:%B %Y}" if whole else f"{first.day} to {last.day} {last:%B %Y}"


def setting(report: Report) -> str:
    zones = sorted({each.time_zone for each in report.envelopes})
    days = f"days in {zones[0]}" if len(zones) == 1 else "each envelope's days in its own time zone"
    return f"{some([each.name for each in report.envelopes])} · {period(report)} · {days}"


def headline(report: Report) -> str:
    total = report.total
    used = f"{_whole(total.energy_kwh)} kWh used, {percent(total.green_share)} of it green"
    saving = report.saved or report.would_have_saved
    if saving is None:
        return used
    amount, unit = saving.total.grid_kwh, "kWh from the grid"
    if saving.total.cost and report.currency:
        amount, unit = saving.total.cost, report.currency
    verb = ("" if report.saved else "would have ") + ("saved" if amount >= 0 else "added")
    return f"{used}. Wattshed {verb} about {_whole(abs(amount))} {unit}."


def basis(report: Report) -> str:
    if not (share := measured(report.total)):
        return "No node has a meter, so all of this is modelled from the nodes' profiles."
    parts = f"{percent(share)} measured and {percent(1 - share)} modelled from profiles"
    return f"The energy is {parts}. Its split between pods and any saving are modelled."


def cards(report: Report) -> list[Card]:
    total, charge = report.total, report.demand_charge
    bill = f"{number(charge, 2)} of it for the peak" if charge else ""
    unit = "" if total.cost is None else report.currency or ""
    carbon = marked(number(total.carbon_kg), total, "unrated_kwh")
    found = [
        Card("Bill", marked(number(total.cost, 2), total, "unpriced_kwh"), unit, bill),
        Card(
            "Green share",
            percent(total.green_share),
            "",
            f"{number(total.grid_kwh)} kWh from the grid",
        ),
        Card("Carbon", carbon, "" if total.carbon_kg is None else "kg CO₂"),
        _peak(report),
    ]
    if due := total.due_dates_met + total.due_dates_missed:
        found.append(Card("Due dates met", f"{total.due_dates_met:,}", f"of {due:,}"))
    if asked := [each.met for row in report.envelopes for each in row.curtailments]:
        unseen = f"{asked.count(None)} could not be judged" if None in asked else ""
        found.append(Card("Curtailments kept", str(asked.count(True)), f"of {len(asked)}", unseen))
    return found


def warnings(report: Report) -> Iterator[str]:
    """What the figures lack."""
    total = report.total
    if gaps := [
        f"{_day(row.day)} ({length(row.gap_seconds)})" for row in report.days if has_gap(row)
    ]:
        lost = length(report.gap_seconds)
        yield f"Nothing was counted for {lost}, with no operator or no envelope: {some(gaps)}."
    for what, amount, kwh in (
        ("price", total.cost, total.unpriced_kwh),
        ("carbon intensity", total.carbon_kg, total.unrated_kwh),
    ):
        if amount is not None and notable(kwh, total):
            yield f"{PARTLY} Leaves out {number(kwh)} kWh from the grid, whose {what} is unknown."
    if report.mixed_currencies:
        yield "Costs in different currencies are not added up. Ask for one envelope, or fewer days."
    for row in report.envelopes:
        if row.begins and (row.begins.date(), row.begins.time()) > (report.first_day, time()):
            yield f"The accounts of {row.name} begin on {_moment(row.begins)}."
        if row.uncounted_nodes:
            yield (
                f"Up to {row.uncounted_nodes:,} of {row.name}'s nodes had neither a "
                "NodePowerProfile nor a meter, and their energy is left out."
            )
        for each in row.curtailments:
            if each.met is False:
                over = number(each.over_kwh)
                yield f"Curtailment {each.name} was missed on {_day(each.day)}, by {over} kWh."
        if row.unread:
            yield f"Left out of {row.name}, as damaged or of a later version: {some(row.unread)}."


def notes(report: Report) -> Iterator[str]:
    """How to read the figures."""
    total, groups = report.total, {row.group for row in report.rows}
    if report.idle_shared:
        yield "Each day's idle energy is shared out in proportion to the energy used."
    elif IDLE in groups:
        yield f"{IDLE} is what nodes drew for CPUs and devices that no pod held, or while off."
    if OTHER in groups:
        yield f"{OTHER} sums the smallest namespaces, of which a day keeps {MAX_ROWS} at most."
    if UNLABELLED in groups and all(name.startswith("(") for name in groups):
        yield f"No namespace had the label {group_heading(report)}. Pods' labels do not count."
    if DEMAND_CHARGE in groups:
        yield f"{DEMAND_CHARGE} is for as much of each month's peak as these days added."
    if total.cost is None and not report.mixed_currencies:
        yield "The cost needs grid.price in the envelope."
    if total.carbon_kg is None:
        yield "Carbon needs grid.carbon in the envelope."
    if (
        not report.mixed_currencies
        and sum(bool(row.cost) for row in report.envelopes) > 1
        and any(row.cost and not row.currency for row in report.envelopes)
    ):
        yield "Costs are taken to be in one currency, since not all envelopes name theirs."
    for row in report.envelopes:
        if row.ends:
            yield f"{row.name} was counted until {_moment(row.ends)}."


def _peak(report: Report) -> Card:
    row: EnvelopeRow = max(report.envelopes, key=lambda each: each.peak_watts or 0.0)
    if row.peak_watts is None or row.peak_at is None:
        return Card("Grid peak", UNKNOWN, "", "no quarter hour has ended")
    where = f", {row.name}" if len(report.envelopes) > 1 else ""
    value, unit = watts(row.peak_watts).split()
    return Card("Grid peak", value, unit, f"15 min from {_moment(row.peak_at)}{where}")


def _whole(amount: float) -> str:
    return number(amount, 0 if abs(amount) >= 10 else 2)


def _day(day: date) -> str:
    return f"{day.day} {day:%b}"


def _moment(moment: datetime) -> str:
    return f"{_day(moment)} {moment:%H:%M}"
