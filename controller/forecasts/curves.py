"""Building and combining Series, with the checks that every forecast must pass."""

from collections.abc import Sequence

import numpy as np

from controller.errors import UserError
from controller.files import EARLIEST, LATEST, YEARS
from controller.forecasts.units import BOUNDS, SYMBOLS, Quantity
from controller.kube.times import timestamp
from policies.model.arrays import Floats
from policies.model.series import Series

MAX_STEPS = 1_000_000

Numbers = Sequence[float] | Floats


def checked(series: Series, quantity: Quantity) -> Series:
    if not len(series.values):
        raise UserError("it holds no values")
    if not np.all((series.edges >= EARLIEST) & (series.edges <= LATEST)):
        raise UserError(f"it has a time outside the years {YEARS.start} to {YEARS.stop - 1}")
    if not np.all(rising := np.diff(series.edges) > 0):
        raise UserError(f"it has two values for {timestamp(series.edges[np.argmin(rising)])}")
    low, high = BOUNDS[quantity]
    if not np.all(possible := (low <= series.values) & (series.values <= high)):
        step = np.argmin(possible)
        value = f"{series.values[step]:g} {SYMBOLS[quantity]}"
        raise UserError(f"it has the impossible value {value} at {timestamp(series.edges[step])}")
    return series


def from_starts(starts: Numbers, values: Numbers) -> Series:
    """Means over the periods that start at these times, which may be in any order."""
    return Series.from_points(*_sorted(starts, values))


def from_ends(ends: Numbers, values: Numbers) -> Series:
    """Means over the periods that end at these times; the first is as long as the second."""
    times, means = _sorted(ends, values)
    return Series(np.insert(times, 0, 2 * times[0] - times[1]), means)


def from_instants(times: Numbers, values: Numbers) -> Series:
    """Values at instants, joined by straight lines."""
    edges, heights = _sorted(times, values)
    return Series(edges, (heights[:-1] + heights[1:]) / 2)


def _sorted(times: Numbers, values: Numbers) -> tuple[Floats, Floats]:
    if len(times) < 2 or len(times) != len(values):
        raise UserError("it needs values for two different times or more")
    order = np.argsort(times)
    return np.asarray(times, dtype=float)[order], np.asarray(values, dtype=float)[order]


def scaled(series: Series, factor: float) -> Series:
    with np.errstate(over="ignore", invalid="ignore"):  # `checked` refuses what comes of that
        return Series(series.edges, series.values * factor)


def summed(parts: Sequence[Series]) -> Series:
    """Where a part says nothing it adds nothing, so that power is never overstated."""
    edges = np.unique(np.concatenate([part.edges for part in parts]))
    return Series(edges, np.sum([_at(part, edges[:-1], 0.0) for part in parts], axis=0))


def overlaid(parts: Sequence[Series]) -> Series:
    """At each time the first part that covers it; between the parts the last value holds."""
    edges = np.unique(np.concatenate([part.edges for part in parts]))
    values = np.full(len(edges) - 1, np.nan)
    for part in parts:
        values = np.where(np.isnan(values), _at(part, edges[:-1], np.nan), values)
    return Series(edges, held(values))


def held(values: Floats) -> Floats:
    """Each NaN replaced by the last number before it."""
    known = np.where(np.isnan(values), 0, np.arange(len(values)))
    return values[np.maximum.accumulate(known)]


def _at(series: Series, times: Floats, outside: float) -> Floats:
    padded = np.concatenate([[outside], series.values, [outside]])
    return padded[series.edges.searchsorted(times, "right")]


def resampled(series: Series, step: float) -> Series:
    """Means over steps that line up with the clock. The ends may be shorter: no energy is lost."""
    if (series.end - series.start) / step > MAX_STEPS:
        raise UserError(f"that would be more than the limit of {MAX_STEPS:,} steps")
    inner = np.arange(series.start // step + 1, np.ceil(series.end / step)) * step
    edges = np.concatenate([[series.start], inner, [series.end]])
    return Series(edges, series.means(edges))


def points(series: Series) -> list[tuple[float, float]]:
    """Times and values which give the same curve when the last holds as long as the one before."""
    starts, values = series.edges[:-1].tolist(), series.values.tolist()
    last = series.end - starts[-1]
    if len(starts) < 2 or last != starts[-1] - starts[-2]:
        starts.append(starts[-1] + last / 2)
        values.append(values[-1])
    return list(zip(starts, values, strict=True))
