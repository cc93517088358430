"""Sums stored days into a report: by group, by day and by envelope, each to the same total."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from controller.api import accounts
from controller.api.accounts import IDLE, OTHER, Day, Tenant, Usage, total
from controller.errors import UserError
from controller.status.books import MOST_SECONDS
from wattshed.report import model
from wattshed.report.period import DAY, MAX_DAYS, Period, days_from, midnight
from wattshed.report.reading import Book

DEMAND_CHARGE, UNLABELLED = "(demand charge)", "(no label)"
LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
UNSAVED_SECONDS = MOST_SECONDS + 60  # the operator may still hold this much, so it is no gap yet
LEAST_GAP_SECONDS = 2.0  # a step of counting that crosses midnight goes to one day whole


def grouping(by: str) -> Callable[[Tenant], str]:
    kind, _, key = by.partition(":")
    if by == "namespace":
        return lambda tenant: tenant.namespace
    if kind != "label" or not LABEL_KEY.fullmatch(key):
        raise UserError(f"--by: {by[:80]!r} is neither namespace nor label:KEY, such as label:team")
    return lambda tenant: (
        tenant.namespace if tenant.namespace in (IDLE, OTHER) else tenant.label(key) or UNLABELLED
    )


def summed(
    books: list[Book], period: Period, by: str, share_idle: bool, now: float
) -> model.Report:
    dates = _dates(books, period, now)
    kept = {book.envelope: {on: day for on in dates if (day := book.on(on))} for book in books}
    if not any(kept.values()):
        raise UserError(f"nothing was counted from {dates[0]} to {dates[-1]}; {_extent(books)}")
    books = [book for book in books if kept[book.envelope]]
    days = [day for each in kept.values() for day in each.values()]
    gaps = {book.envelope: _gaps(book, dates, now) for book in books}
    envelopes = [_envelope(book, kept[book.envelope], gaps[book.envelope]) for book in books]
    currencies = {day.currency for day in days} - {""}
    groups = _groups(days, grouping(by), share_idle)
    if charge := sum(each.demand_charge for each in envelopes):
        groups[DEMAND_CHARGE] = Usage(cost=charge)

    mixed, whole = len(currencies) > 1, _figures(total(groups.values()))
    # What the site does not know, no row does, though a row without grid energy would say 0.
    unknown: dict[str, Any] = {key: None for key in ("cost", "carbon_kg") if whole[key] is None}
    unknown |= {"cost": None} if mixed else {}
    saving = Day()
    for day in days:
        saving.add_saving(day.saving)
    return model.Report(
        first_day=dates[0],
        last_day=dates[-1],
        by=by,
        idle_shared=share_idle,
        currency=currencies.pop() if len(currencies) == 1 else None,
        mixed_currencies=mixed,
        total=model.Figures(**whole | unknown),
        demand_charge=None if mixed else charge,
        gap_seconds=sum(each.gap_seconds for each in envelopes),
        rows=[model.Row(group=name, **_figures(used) | unknown) for name, used in groups.items()],
        days=[
            _day_row(
                on,
                [each[on] for each in kept.values() if on in each],
                sum(each[on] for each in gaps.values()),
                unknown,
            )
            for on in dates
        ],
        envelopes=envelopes,
        saved=_saving(saving.saving, accounts.SAVED, unknown),
        would_have_saved=_saving(saving.saving, accounts.WOULD_SAVE, unknown),
        saving_figures=saving.saving,
    )


def _dates(books: list[Book], period: Period, now: float) -> list[date]:
    """By default this month so far, in the zone that is furthest behind."""
    about = datetime.fromtimestamp(now, ZoneInfo("UTC")).date()
    todays = [datetime.fromtimestamp(now, book.zone_on(about)).date() for book in books]
    stored = [day for book in books for day in book.packed] or [about]
    first = period.first or (min(stored) if period.last else min(todays).replace(day=1))
    last = min(period.last or date.max, max(*todays, *stored) if period.last else max(todays))
    if last < first:
        raise UserError(f"nothing was counted in that period; {_extent(books)}")
    if (last - first).days >= MAX_DAYS:
        raise UserError(f"a report covers {MAX_DAYS:,} days at most; {_extent(books)}")
    return list(days_from(first, last))


def _extent(books: list[Book]) -> str:
    if stored := [day for book in books for day in book.packed]:
        return f"the accounts run from {min(stored)} to {max(stored)}"
    return "the accounts are of a later version of Wattshed"


def _groups(
    days: list[Day], group_of: Callable[[Tenant], str], share_idle: bool
) -> dict[str, Usage]:
    """The largest first, and then those that are nobody's."""
    groups: dict[str, Usage] = defaultdict(Usage)
    for day in days:
        rows = dict(day.rows)
        used = sum(row.energy_kwh for tenant, row in rows.items() if tenant.namespace != IDLE)
        idle = rows.pop(Tenant(IDLE), None) if share_idle and used > 0 else None
        for tenant, row in rows.items():
            group = groups[group_of(tenant)]
            group.add(row)
            if idle:
                group.add(idle, row.energy_kwh / used)
    order = sorted(groups, key=lambda name: (name.startswith("("), -groups[name].energy_kwh, name))
    return {name: groups[name] for name in order}


def _figures(used: Usage) -> dict[str, Any]:
    def known(amount: float, left_out_kwh: float) -> float | None:
        return amount if amount or not left_out_kwh or left_out_kwh < used.grid_kwh else None

    green = max(used.energy_kwh - used.grid_kwh, 0.0)
    return {
        "energy_kwh": used.energy_kwh,
        "grid_kwh": used.grid_kwh,
        "cost": known(used.cost, used.unpriced_kwh),
        "carbon_kg": known(used.carbon_kg, used.unrated_kwh),
        "renewable_kwh": max(green - used.battery_kwh, 0.0),
        "battery_kwh": used.battery_kwh,
        "green_share": green / used.energy_kwh if used.energy_kwh else None,
        "measured_kwh": used.measured_kwh,
        "modelled_kwh": max(used.energy_kwh - used.measured_kwh, 0.0),
        "unpriced_kwh": used.unpriced_kwh,
        "unrated_kwh": used.unrated_kwh,
        "due_dates_met": round(used.on_time),
        "due_dates_missed": round(used.late),
    }


def _used(days: list[Day]) -> Usage:
    return total(row for day in days for row in day.rows.values())


def _day_row(on: date, days: list[Day], gap: float, unknown: Mapping[str, Any]) -> model.DayRow:
    uncounted: dict[str, Any] = {} if days else {"cost": None, "carbon_kg": None}
    return model.DayRow(
        day=on,
        peak_watts=max((day.peak.watts for day in days if day.peak), default=None),
        counted_seconds=sum(day.seconds for day in days),
        gap_seconds=gap,
        **{**_figures(_used(days)), **unknown, **uncounted},
    )


def _envelope(book: Book, days: dict[date, Day], gaps: dict[date, float]) -> model.EnvelopeRow:
    zone, opening = ZoneInfo(days[max(days)].time_zone), days.get(min(book.packed))
    currencies = {day.currency for day in days.values()} - {""}
    peak = max((day.peak for day in days.values() if day.peak), default=None)
    charge, used = _demand_charge(book, min(days), max(days)), _used([*days.values()])
    figures = _figures(replace(used, cost=used.cost + charge))
    if len(currencies) > 1:
        figures["cost"] = None

    def local(moment: float | None) -> datetime | None:
        return None if moment is None else datetime.fromtimestamp(int(moment), zone)

    return model.EnvelopeRow(
        name=book.envelope,
        time_zone=zone.key,
        currency=min(currencies) if len(currencies) == 1 else None,
        begins=local(opening.first if opening else None),
        ends=local(days[max(days)].last),
        peak_watts=peak.watts if peak else None,
        peak_at=local(peak.at if peak else None),
        demand_charge=charge,
        gap_seconds=sum(gaps.values()),
        uncounted_nodes=max(day.uncounted_nodes for day in days.values()),
        curtailments=[
            model.Curtailment(day=on, **each._asdict())
            for on, day in days.items()
            for each in day.curtailments
        ],
        unread=[key for key in book.unread if str(min(gaps)) <= key[:10] <= str(max(gaps))],
        **figures,
    )


def _demand_charge(book: Book, first: date, last: date) -> float:
    """Each day bears what it added to its month's charge, so that periods add up to the bill."""
    charge = owed = watts = 0.0
    for on in days_from(first.replace(day=1), last):
        if on.day == 1:
            owed = watts = 0.0
        if day := book.on(on):
            watts = max(watts, day.peak.watts if day.peak else 0.0)
            before, owed = owed, watts / 1000 * day.demand_charge_per_kw
            charge += owed - before if on >= first else 0.0
    return charge


def _gaps(book: Book, dates: list[date], now: float) -> dict[date, float]:
    """The seconds of each day that were not counted, from when the accounts began until now."""
    opening, closing = book.on(min(book.packed)), book.on(max(book.packed))
    began = (opening and opening.first) or midnight(min(book.packed), book.zone_on(dates[0]))
    saved_at = min(closing.last, now) if closing and closing.last else 0.0
    ended = saved_at if now - saved_at < UNSAVED_SECONDS or not book.exists else now
    gaps = {}
    for on in dates:
        zone, day = book.zone_on(on), book.on(on)
        length = min(midnight(on + DAY, zone), ended) - max(midnight(on, zone), began)
        gap = length - (day.seconds if day else 0.0)
        gaps[on] = gap if gap >= LEAST_GAP_SECONDS else 0.0
    return gaps


def _saving(
    figures: Mapping[str, float], kind: str, unknown: Mapping[str, Any]
) -> model.Saving | None:
    def amounts(*parts: str) -> model.Amounts:
        sums: dict[str, Any] = {
            quantity: sum(figures.get(f"{kind}.{part}.{quantity}", 0.0) for part in parts)
            for quantity in accounts.QUANTITIES
        }
        return model.Amounts(**{**sums, **unknown})

    if not any(key.startswith(f"{kind}.") for key in figures):
        return None
    needs_drivers = amounts(accounts.NEEDS_DRIVERS)
    return model.Saving(
        total=amounts(*accounts.LEVERS),
        power_off=amounts("power_off"),
        sizing=amounts("sizing"),
        shifting=amounts("shifting"),
        needs_drivers=needs_drivers if needs_drivers.energy_kwh else None,
    )
