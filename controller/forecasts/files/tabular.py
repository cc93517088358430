"""A forecast from a table with a column of times and a column of values."""

import logging
import re
from dataclasses import replace

import numpy as np

from controller.errors import UserError
from controller.files import listed, quoted
from controller.forecasts import curves
from controller.forecasts.files import meters
from controller.forecasts.files.options import Gaps, ReadOptions
from controller.forecasts.files.periods import Periods, TimeColumns, read_periods, time_columns
from controller.forecasts.units import EXAMPLES, Quantity, Unit, unit_in
from controller.tables import numerals
from controller.tables.table import Table, column_key
from policies.model.arrays import Floats, Ints
from policies.model.series import Series
from policies.model.wording import count

log = logging.getLogger(__name__)

# With this share of equal steps, a longer one means that rows are missing.
EVEN_SHARE = 0.75

_NUMBER_AND_UNIT = re.compile(r"[-+]?[\d.,]*\d\s*([^\d\s.,]\S{0,15})")
_NAMED_AFTER = {Quantity.CARBON: r"carbon|co2|intensity", Quantity.PRICE: r"price|preis|prix"}


def from_table(table: Table, options: ReadOptions) -> Series:
    if not len(table):
        raise UserError(f"{table.source}: has no rows below its column names")
    table = replace(table, decimal=options.decimal, decimal_hint="give --decimal . or --decimal ,")
    table = _with_units_in_names(_chosen_rows(table, options.where))
    times = time_columns(table)
    column = _value_column(table, times, options)
    unit = _unit(table, column, options)
    periods = read_periods(table, times, options)
    values = table.numbers(column, missing=np.nan)
    others = [name for name in table.columns if name not in times and name != column]
    _refuse_repeated_times(table, periods, others)
    rows = _rows_in_order(table, column, periods, values)

    with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what comes of that
        if _is_meter(table, column, unit, values[rows], options):
            return _from_readings(table, periods.times[rows], values[rows] * unit.factor)
        edges = _edges(periods, rows)
        lengths = _lengths(table, np.diff(edges), periods, rows, options.gaps)
        hours = lengths / 3600 if unit.is_energy else 1.0
        series = Series(edges, values[rows] * unit.factor / hours)
    series = _without_gaps(table, column, rows, series, lengths, options.gaps)
    if options.quantity is Quantity.POWER and (negative := int(np.sum(series.values < 0))):
        log.warning("%s: %s below zero read as 0 W", table.source, count(negative, "value"))
        series = Series(series.edges, np.maximum(series.values, 0.0))
    return series


def _chosen_rows(table: Table, conditions: tuple[str, ...]) -> Table:
    for condition in conditions:
        column, equals, wanted = map(str.strip, condition.partition("="))
        if not equals:
            raise UserError(f"--where takes COLUMN=VALUE, not {quoted(condition)}")
        texts = table.texts(column)
        if not any(chosen := [text.casefold() == wanted.casefold() for text in texts]):
            problem = f"has no {quoted(wanted)}, only {listed(sorted(set(texts)))}"
            raise UserError(f"{table.source}: column {quoted(column)} {problem}")
        table = replace(table, cells=table.cells.loc[chosen])
    return table


def _with_units_in_names(table: Table) -> Table:
    """Cells such as `1.5 kW` give their unit to their column, unless its name has another."""
    names, cells = list(table.columns), table.cells.copy()
    if "P" in names and "H_sun" in names:  # PVGIS gives its units in a footnote
        names[names.index("P")] = "P [W]"
    for position, name in enumerate(names):
        texts = cells.iloc[:, position]
        first = next((cell for cell in texts if not numerals.is_missing(cell)), "")
        match = _NUMBER_AND_UNIT.fullmatch(first)
        if match and (unit := unit_in(match[1])) and unit_in(name) in (None, unit):
            names[position] = name if unit_in(name) else f"{name} [{match[1]}]"
            ending = rf"(?<=\d)\s*{re.escape(match[1])}$"
            cells.iloc[:, position] = [re.sub(ending, "", text) for text in texts]
    return replace(table, cells=cells.set_axis(names, axis="columns"))


def _value_column(table: Table, times: TimeColumns, options: ReadOptions) -> str:
    others = [name for name in table.columns if name not in times]
    if options.column is not None:
        wanted = column_key(options.column)
        exact = [name for name in others if column_key(name) == wanted]
        bare = [name for name in others if column_key(name.partition("[")[0]) == wanted]
        found = exact or bare or [name for name in others if wanted in column_key(name)]
        problem = f"{'several columns match' if found else 'no column is'} {quoted(options.column)}"
    else:
        numeric = [n for n in others if any(map(numerals.marks_of, table.texts(n)))]
        found = [name for name in numeric or others if _measures(name, options.quantity)] or numeric
        found = [n for n in found if not ((unit := unit_in(n)) and unit.is_irradiance)] or found
        problem = "several columns hold values" if found else "no column holds numbers"
    if len(found) == 1:
        return found[0]
    names = listed(found or table.columns)
    raise UserError(f"{table.source}: {problem}; choose with --column among {names}")


def _measures(name: str, quantity: Quantity) -> bool:
    if unit := unit_in(name):
        return unit.quantity == quantity
    return quantity in _NAMED_AFTER and bool(re.search(_NAMED_AFTER[quantity], name.lower()))


def _unit(table: Table, column: str, options: ReadOptions) -> Unit:
    where = f"{table.source}: column {quoted(column)}"
    unit = options.stated_unit() or unit_in(column)
    if unit is None and options.quantity is Quantity.CARBON:
        return Unit(Quantity.CARBON, 1.0)
    if unit is None:
        units = EXAMPLES[options.quantity]
        if options.quantity is Quantity.POWER:
            units += ", or W/m2; for carbon or price give --series"
        raise UserError(f"{where} names no unit; give --unit {units}")
    if unit.quantity != options.quantity:
        raise UserError(f"{where} is not {options.quantity}; give --series {unit.quantity}")
    if unit.is_irradiance and options.scale is None:
        raise UserError(f"{where} is in W/m²; give --scale, the watts that each W/m² yields")
    return unit


def _refuse_repeated_times(table: Table, periods: Periods, others: list[str]) -> None:
    """Name the column that tells such rows apart, as in a file of several areas."""
    rows = np.argsort(periods.times, kind="stable")
    if not len(repeats := np.flatnonzero(np.diff(periods.times[rows]) == 0)):
        return
    first, second = rows[repeats[0]], rows[repeats[0] + 1]
    columns = {name: table.texts(name) for name in others}
    apart = [name for name, texts in columns.items() if texts[first] != texts[second]]
    advice = "is --timezone right?"
    if name := min(apart, key=lambda name: len(set(columns[name])), default=None):
        values = sorted(set(columns[name]))
        if len(values) <= max(len(repeats) // 2, 2):
            example = quoted(f"{name}={values[0]}")
            advice = f"{quoted(name)} has {listed(values)}, so choose rows as in --where {example}"
    problem = f"the same time as on line {table.cells.index[first]}; {advice}"
    raise table.error(second, periods.column, problem)


def _is_meter(table: Table, column: str, unit: Unit, values: Floats, options: ReadOptions) -> bool:
    where = f"{table.source}: column {quoted(column)}"
    if options.cumulative and not unit.is_energy:
        raise UserError(f"{where} is not energy, as --cumulative needs; give --unit Wh, kWh or MWh")
    if options.cumulative is None and unit.is_energy:
        if meters.are_running_totals(column, values[~np.isnan(values)]):
            raise UserError(
                f"{where} looks like a meter's running totals; give --cumulative to read "
                "them so, or --no-cumulative if each is the energy of its own period"
            )
        return False
    return bool(options.cumulative)


def _from_readings(table: Table, times: Floats, watt_hours: Floats) -> Series:
    """The energy between two readings is spread evenly, so a missing one loses none."""
    known = ~meters.dropouts(watt_hours)
    times, energy = times[known], meters.energy_between(times[known], watt_hours[known])
    if unknown := int(np.isnan(energy).sum()):
        note = "%s: the reading jumps, or falls without a reset, in %s, read as 0 W"
        log.warning(note, table.source, count(unknown, "period"))
    return Series(times, np.where(np.isnan(energy), 0.0, energy) * 3600 / np.diff(times))


def _rows_in_order(table: Table, column: str, periods: Periods, values: Floats) -> Ints:
    """The rows by time, from the first that has a value to the last."""
    skipped = np.isnan(periods.times)
    expectation = "is skipped when the clocks go forward; is --timezone right?"
    table.require(periods.column, ~skipped | np.isnan(values), expectation)

    rows = np.argsort(periods.times, kind="stable")[: np.count_nonzero(~skipped)]
    known = np.flatnonzero(~np.isnan(values[rows]))
    if len(known) < 2:
        raise UserError(f"{table.source}: column {quoted(column)} needs two values or more")
    if left_out := len(rows) - (known[-1] + 1 - known[0]):
        log.warning("%s: left out %s at the ends", table.source, count(left_out, "empty row"))
    return rows[known[0] : known[-1] + 1]


def _edges(periods: Periods, rows: Ints) -> Floats:
    times = periods.times[rows]
    if periods.are_ends:
        return np.insert(times, 0, 2 * times[0] - times[1])
    last = periods.lengths[rows[-1]]
    return np.append(times, times[-1] + (times[-1] - times[-2] if np.isnan(last) else last))


def _lengths(
    table: Table, steps: Floats, periods: Periods, rows: Ints, gaps: Gaps | None
) -> Floats:
    """How long each value holds: until the next row, unless it is known to end before that."""
    stated = periods.lengths[rows]
    usual = float(np.median(steps))
    beyond = np.isnan(stated) & (steps >= 2 * usual)
    if beyond.any() and np.mean(steps == usual) >= EVEN_SHARE:
        if gaps is not None and not periods.are_ends:
            stated = np.where(beyond, usual, stated)
        else:
            line = table.cells.index[rows[np.argmax(beyond)]]
            note = "%s, line %d: rows are missing here, so this value holds across them (%s in all)"
            log.warning(note, table.source, line, count(int(beyond.sum()), "gap"))
    return np.fmin(steps, stated)


def _without_gaps(
    table: Table, column: str, rows: Ints, series: Series, lengths: Floats, gaps: Gaps | None
) -> Series:
    """A gap is an empty cell, or a period that ends before the next one starts."""
    steps = np.diff(series.edges)
    empty, early = np.isnan(series.values), lengths < steps
    if gaps is None and (empty | early).any():
        step = int(np.argmax(empty | early))
        problem = "has no value" if empty[step] else "its period ends before the next one starts"
        raise table.error(int(rows[step]), column, f"{problem}; give --gaps hold or --gaps zero")

    ends = np.flatnonzero(early)
    edges = np.insert(series.edges, ends + 1, series.edges[ends] + lengths[ends])
    values = np.insert(series.values, ends + 1, np.nan)
    return Series(edges, np.nan_to_num(values) if gaps is Gaps.ZERO else curves.held(values))
