"""A forecast from a table with a column of times and a column of values."""

import logging
import re
from dataclasses import replace

import numpy as np

from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.units import EXAMPLES, Quantity, Unit, unit_in
from policies.model.arrays import Floats, Ints
from policies.model.series import Series
from policies.model.wording import count
from simulator.forecast_files.options import Gaps, ReadOptions
from simulator.forecast_files.times.periods import Periods, read_periods, time_columns
from simulator.tables import numerals
from simulator.tables.table import Table, column_key, listed, quoted

log = logging.getLogger(__name__)

# With this share of equal steps, a longer one means that rows are missing.
EVEN_SHARE = 0.75

_NUMBER_AND_UNIT = re.compile(r"[-+]?[\d.,]*\d\s*([^\d\s.,]\S{0,15})")
_NAMED_AFTER = {Quantity.CARBON: r"carbon|co2|intensity", Quantity.PRICE: r"price|preis|prix"}


def from_table(table: Table, options: ReadOptions) -> Series:
    if not len(table):
        raise UserError(f"{table.source}: has no rows below its column names")
    table = replace(table, decimal=options.decimal, decimal_hint="give --decimal . or --decimal ,")
    table = _with_units_in_names(table)
    column = _value_column(table, options)
    unit = _unit(table, column, options)
    periods = read_periods(table, options)
    values = table.numbers(column, missing=np.nan)
    rows = _rows_in_order(table, column, periods, values)

    edges = _edges(periods, rows)
    lengths = _lengths(table, np.diff(edges), periods, rows, options.gaps)
    hours = lengths / 3600 if unit.is_energy else 1.0
    with np.errstate(over="ignore"):  # the caller refuses what comes of that
        series = Series(edges, values[rows] * unit.factor / hours)
    series = _without_gaps(table, column, rows, series, lengths, options.gaps)
    if options.quantity is Quantity.POWER and (negative := int(np.sum(series.values < 0))):
        log.warning("%s: %s below zero read as 0 W", table.source, count(negative, "value"))
        series = Series(series.edges, np.maximum(series.values, 0.0))
    return series


def _with_units_in_names(table: Table) -> Table:
    """Cells such as `1.5 kW` give their unit to their column, unless its name has another."""
    names, cells = list(table.columns), list(table.cells)
    for position, name in enumerate(names):
        first = next((cell for cell in cells[position] if not numerals.is_missing(cell)), "")
        match = _NUMBER_AND_UNIT.fullmatch(first.strip())
        if match and (unit := unit_in(match[1])) and unit_in(name) in (None, unit):
            names[position] = name if unit_in(name) else f"{name} [{match[1]}]"
            ending = re.compile(rf"(?<=\d)\s*{re.escape(match[1])}\s*$")
            cells[position] = [ending.sub("", cell) for cell in cells[position]]
    return replace(table, columns=tuple(names), cells=tuple(cells))


def _value_column(table: Table, options: ReadOptions) -> str:
    times = time_columns(table)
    others = [name for name in table.columns if name not in times]
    if options.column is not None:
        wanted = column_key(options.column)
        exact = [name for name in others if column_key(name) == wanted]
        bare = [name for name in others if column_key(name.partition("[")[0]) == wanted]
        found = exact or bare or [name for name in others if wanted in column_key(name)]
        problem = f"{'several columns match' if found else 'no column is'} {quoted(options.column)}"
    else:
        numeric = [n for n in others if any(map(numerals.marks_of, table.texts(n)))]
        found = [name for name in others if _measures(name, options.quantity)] or numeric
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
        other = "; for carbon or price give --series" if options.quantity is Quantity.POWER else ""
        raise UserError(f"{where} names no unit; give --unit {EXAMPLES[options.quantity]}{other}")
    if unit.quantity != options.quantity:
        raise UserError(f"{where} is not {options.quantity}; give --series {unit.quantity}")
    if unit.is_irradiance and options.scale is None:
        raise UserError(f"{where} is in W/m²; give --scale, the watts that each W/m² yields")
    return unit


def _rows_in_order(table: Table, column: str, periods: Periods, values: Floats) -> Ints:
    """The rows by time, from the first that has a value to the last."""
    skipped = np.isnan(periods.times)
    expectation = "is skipped when the clocks go forward; is --timezone right?"
    table.require(periods.column, ~skipped | np.isnan(values), expectation)

    rows = np.argsort(periods.times, kind="stable")[: np.count_nonzero(~skipped)]
    if len(repeats := np.flatnonzero(np.diff(periods.times[rows]) == 0)):
        first, second = rows[repeats[0]], rows[repeats[0] + 1]
        problem = f"the same time as on line {table.lines[first]}; is --timezone right?"
        raise table.error(int(second), periods.column, problem)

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
            line = table.lines[rows[np.argmax(beyond)]]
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
