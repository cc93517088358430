"""Services' CPU over the day, as quantiles of each half hour's peak, for every workload at once.

A forecast blends two tables of quantiles: the same time of day over the last week, and the last
few hours. Closing a half hour refreshes only what it changes, so nothing needs training.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from policies.estimate.score import REPORTED_QUANTILE, Calibration, Score
from policies.model.arrays import Floats, Ints
from policies.model.estimator import DAY_SECONDS, Estimator
from policies.model.pod import Pod

SLOT_SECONDS = 1800.0
DAY = round(DAY_SECONDS / SLOT_SECONDS)
WEEK = 7 * DAY
RECENT = 12  # slots
MAX_WORKLOADS = 2048  # more are taken as declared
LEVELS = np.array([0.0, 0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0])

# The last hours have this weight in the next slot, and it halves every so many slots ahead.
RECENT_WEIGHT, RECENT_HALF_LIFE = 0.7, 12
# How far `peak` looks back and ahead, in slots.
PEAK_BEHIND, PEAK_AHEAD = 4, 6
# A workload is judged on about two days, and no sooner than after three hours.
JUDGED_ON, JUDGED_AFTER = 2 * DAY, 6

_DAY_EDGES = np.linspace(0.0, DAY_SECONDS, DAY + 1)
_SAME_TIME = (np.arange(7)[:, None] * DAY + np.arange(-1, 2)).ravel()


class Usage(NamedTuple):
    """One workload's last week, oldest slot first, with NaN where nothing was measured."""

    declared: Floats  # for each slot of the day
    peaks: Floats
    means: Floats


def workload_of(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.workload}" if pod.workload else pod.key


def declared_day(pod: Pod) -> Floats:
    return Estimator().cpu_ahead(pod, _DAY_EDGES, 1.0)


def slot_of(time: float) -> int:
    return math.floor(time / SLOT_SECONDS)


class UsageModel:
    def __init__(self, slot: int = 0) -> None:
        self.slot = slot  # the one that is being filled
        self.score = Score(memory=JUDGED_ON, needed=JUDGED_AFTER)
        self._rows: dict[str, int] = {}
        self._declarations: dict[str, object] = {}
        self._size = 0  # rows that have ever been given out
        self._calibration = Calibration(LEVELS, memory=20_000, trust=200)
        self._answers: dict[tuple[str, float], Floats] = {}
        # Memory that is never touched costs nothing, and a planner's thread never sees it move.
        self._declared = np.empty((MAX_WORKLOADS, DAY))
        self._peaks = np.empty((MAX_WORKLOADS, WEEK))
        self._means = np.empty((MAX_WORKLOADS, WEEK))
        self._counts = np.empty(MAX_WORKLOADS)  # samples in the open slot
        self._daily = np.empty((MAX_WORKLOADS, DAY, len(LEVELS)))
        self._recent = np.empty((MAX_WORKLOADS, len(LEVELS)))
        self._losses = np.empty((MAX_WORKLOADS, 2))  # learned, declared
        self._judged = np.empty(MAX_WORKLOADS)
        self._trusted: list[bool] = [False] * MAX_WORKLOADS

    @classmethod
    def replayed(cls, weeks: Mapping[str, Usage], last_slot: int) -> Self:
        """A model that has lived through the weeks, and so has been scored on them."""
        model = cls(last_slot - WEEK + 1)
        kept = list(weeks.items())[:MAX_WORKLOADS]
        if not kept:
            return model
        for name, usage in kept:
            model._declared[model._claim(name)] = usage.declared
        peaks = np.array([usage.peaks for _, usage in kept])
        means = np.array([usage.means for _, usage in kept])
        for age in range(WEEK):
            if age:
                model._close_slot()
            model._peaks[: len(kept), model.slot % WEEK] = peaks[:, age]
            model._means[: len(kept), model.slot % WEEK] = means[:, age]
        model._counts[: len(kept)] = ~np.isnan(means[:, -1])
        return model

    def weeks(self, last_slot: int) -> dict[str, Usage]:
        """Each workload's week up to `last_slot`, which must not lie in the past."""
        slots = np.arange(last_slot - WEEK + 1, last_slot + 1)
        unseen = np.where(slots > self.slot, np.nan, 0.0)
        return {
            name: Usage(
                self._declared[row].copy(),
                self._peaks[row, slots % WEEK] + unseen,
                self._means[row, slots % WEEK] + unseen,
            )
            for name, row in list(self._rows.items())
        }

    def observe(self, now: float, uses: Iterable[tuple[Pod, float]]) -> None:
        self._advance(slot_of(now))
        samples = [(row, cores) for pod, cores in uses if (row := self._enrol(pod)) is not None]
        if not samples:
            return
        rows, cores = (np.array(column) for column in zip(*samples, strict=True))
        size, column = self._size, self.slot % WEEK
        np.fmax.at(self._peaks[:, column], rows, cores)
        counts, means = self._counts[:size], self._means[:size, column]
        sums = np.where(counts > 0, means, 0.0) * counts + np.bincount(rows, cores, size)
        counts += np.bincount(rows, minlength=size)
        np.divide(sums, counts, out=means, where=counts > 0)

    def trusted_row(self, pod: Pod) -> int | None:
        """The workload's row, while its forecasts beat what it declares."""
        row = self._rows.get(workload_of(pod))
        return row if row is not None and self._trusted[row] else None

    def ahead(self, row: int, edges: Floats, quantile: float) -> Floats:
        """The highest of the slots that each pair of `edges` touches."""
        day = self._table("day", quantile)[row]
        first = np.maximum(edges // SLOT_SECONDS - self.slot, 0).astype(np.intp)
        leads = np.arange(first[-1] + 1)
        # Past tomorrow's, a slot is like the one a day before it.
        values = day[np.where(leads < DAY, leads, DAY + leads % DAY)]
        peaks: Floats = np.maximum.reduceat(values, first)[:-1]
        spills = edges[1:] % SLOT_SECONDS > 0
        return np.where(spills, np.maximum(peaks, values[first[1:]]), peaks)

    def peak(self, row: int, quantile: float) -> float:
        """The most of the coming hours' forecast and of what it has just been seen to use."""
        expected = float(self._table("peak", quantile)[row])
        seen = float(self._peaks[row, self.slot % WEEK])
        return seen if seen > expected else expected

    def mean(self, row: int, quantile: float) -> float:
        return float(self._table("mean", quantile)[row])

    @property
    def any_trusted(self) -> bool:
        return any(self._trusted)

    def _table(self, kind: str, quantile: float) -> Floats:
        """One kind of answer for every workload, worked out once in each slot."""
        answers = self._answers
        if (kind, quantile) not in answers:
            answers[kind, quantile] = self._work_out(kind, quantile)
        return answers[kind, quantile]

    def _work_out(self, kind: str, quantile: float) -> Floats:
        size = self._size
        if kind == "mean":
            means = self._means[:size, self._last(RECENT)]
            return _quantiles(means, np.array([quantile]))[:, 0]
        leads = np.arange(2 * DAY if kind == "day" else PEAK_AHEAD + 1)
        shares = self._shares(quantile)
        daily = (self._daily[:size] @ shares)[:, (self.slot + leads) % DAY]
        recent = (self._recent[:size] @ shares)[:, None]
        forecast = _blend(daily, recent, RECENT_WEIGHT * 0.5 ** (leads / RECENT_HALF_LIFE))
        if kind == "day":
            return forecast
        behind = self._peaks[:size, self._last(PEAK_BEHIND)]
        peaks: Floats = np.fmax.reduce(np.hstack([forecast, daily, behind]), axis=1)
        return peaks

    def _shares(self, quantile: float) -> Floats:
        """Return the weight of each of `LEVELS` in a quantile, after calibration."""
        level = np.interp(quantile, LEVELS, self._calibration.corrected)
        return np.array([np.interp(level, LEVELS, one) for one in np.eye(len(LEVELS))])

    def _last(self, slots: int) -> Ints:
        return (self.slot - 1 - np.arange(slots)) % WEEK

    def _enrol(self, pod: Pod) -> int | None:
        name = workload_of(pod)
        row = self._rows.get(name)
        if row is None:
            if len(self._rows) == MAX_WORKLOADS:
                return None
            row = self._claim(name)
        if self._declarations.get(name) != (pod.cpu, pod.phases):
            self._declarations[name] = (pod.cpu, pod.phases)
            self._declared[row] = declared_day(pod)
        return row

    def _claim(self, name: str) -> int:
        row = self._size
        if len(self._rows) < self._size:
            row = min(set(range(self._size)) - set(self._rows.values()))
        for table in (self._peaks, self._means, self._daily, self._recent):
            table[row] = np.nan
        self._counts[row] = self._losses[row] = self._judged[row] = 0.0
        self._size = max(self._size, row + 1)
        self._rows[name] = row
        return row

    def _advance(self, slot: int) -> None:
        # A clock that is put back by hours was wrong, and so were the times of what it saw.
        if not -RECENT <= slot - self.slot <= WEEK or not self._rows:
            self._rows, self._declarations, self._size = {}, {}, 0
            self._trusted, self.slot = [False] * MAX_WORKLOADS, slot
        while self.slot < slot:
            self._close_slot()
            if self.slot % RECENT == 0:
                self._forget_the_gone()

    def _close_slot(self) -> None:
        size, closed = self._size, self.slot
        self._judge(closed)
        self._peaks[:size, (closed + 1) % WEEK] = self._means[:size, (closed + 1) % WEEK] = np.nan
        self._counts[:size] = 0
        for slot in range(closed - 1, closed + 2):
            samples = self._peaks[:size, (slot + _SAME_TIME) % WEEK]
            self._daily[:size, slot % DAY] = _quantiles(samples, LEVELS)
        self.slot += 1
        self._recent[:size] = _quantiles(self._peaks[:size, self._last(RECENT)], LEVELS)
        # One that has not been measured for hours may have become anything.
        fresh = ~np.isnan(self._recent[:size, 0]) & (self._judged[:size] >= JUDGED_AFTER)
        better = self._losses[:size, 0] < self._losses[:size, 1]
        self._answers = {}
        self._trusted[:size] = (fresh & better).tolist()

    def _judge(self, slot: int) -> None:
        """Compare a slot's peaks with the forecast that stood when it opened."""
        size = self._size
        forecast = _blend(self._daily[:size, slot % DAY], self._recent[:size], RECENT_WEIGHT)
        rows = np.flatnonzero(~np.isnan(forecast[:, 0] + self._peaks[:size, slot % WEEK]))
        if not len(rows):
            return
        forecast, peaks = forecast[rows], self._peaks[rows, slot % WEEK]
        high = forecast @ self._shares(REPORTED_QUANTILE)
        misses = peaks[:, None] - np.column_stack([high, self._declared[rows, slot % DAY]])
        losses = np.maximum(REPORTED_QUANTILE * misses, (REPORTED_QUANTILE - 1) * misses)
        self._judged[rows] += 1
        weight = 1 / np.minimum(self._judged[rows], JUDGED_ON)
        self._losses[rows] += (losses - self._losses[rows]) * weight[:, None]
        error, declared_error = losses.mean(axis=0).tolist()
        self.score.record(error, declared_error, float(np.mean(peaks <= high + 1e-9)))
        self._calibration.record((forecast < peaks[:, None] - 1e-9).sum(axis=1))

    def _forget_the_gone(self) -> None:
        """Free the rows of workloads unseen for a week, or for hours once rows are short."""
        short = len(self._rows) == MAX_WORKLOADS
        seen = self._recent if short else self._peaks
        gone = np.isnan(np.fmax.reduce(seen[: self._size], axis=1))
        self._rows = {name: row for name, row in self._rows.items() if not gone[row]}
        self._declarations = {}


def _blend(daily: Floats, recent: Floats, weight: Floats | float) -> Floats:
    blended: Floats = weight * recent + (1 - weight) * np.where(np.isnan(daily), recent, daily)
    return blended


def _quantiles(samples: Floats, levels: Floats) -> Floats:
    """Each row's quantiles without its NaNs; `numpy.nanquantile` takes a hundred times longer."""
    ordered = np.sort(samples, axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(samples), axis=1) - 1, 0)[:, None]
    position = last * levels
    below = position.astype(np.intp)
    rows = np.arange(len(samples))[:, None]
    low, high = ordered[rows, below], ordered[rows, np.minimum(below + 1, last)]
    quantiles: Floats = low + (position - below) * (high - low)
    return quantiles


def week_of(pod: Pod, times: Floats, cores: Floats, last_slot: int) -> Usage:
    """Samples in any order and at any spacing, gathered into slots."""
    ages = (times // SLOT_SECONDS).astype(np.intp) - (last_slot - WEEK + 1)
    usable = (ages >= 0) & (ages < WEEK) & np.isfinite(cores) & (cores >= 0)
    ages, cores = ages[usable], cores[usable]
    peaks, means = np.full(WEEK, np.nan), np.full(WEEK, np.nan)
    np.fmax.at(peaks, ages, cores)
    counts = np.bincount(ages, minlength=WEEK)
    np.divide(np.bincount(ages, cores, WEEK), counts, out=means, where=counts > 0)
    return Usage(declared_day(pod), peaks, means)
