"""Renewable power ahead: the forecast, corrected by how it has compared with the meter.

For each of a few lead times, a ridge regression corrects a rule of thumb (the forecast plus its
present error, fading). A forecast that runs early or late is first moved into step. Where there
is no forecast, yesterday's output stands in for it, and before that the present output.
"""

import math
from typing import NamedTuple

import numpy as np

from policies.estimate.score import Score
from policies.model.arrays import Floats, Ints
from policies.model.estimator import DAY_SECONDS
from policies.model.series import Series

SLOT_SECONDS = 900.0
DAY = round(DAY_SECONDS / SLOT_SECONDS)
PAST, FUTURE = 21 * DAY, 2 * DAY  # slots; the last of the past is the present
NOW = PAST - 1
LEADS = np.array([1, 2, 4, 8, 12, 24, 48, 96])  # slots; weights between them are interpolated

ERROR_HALF_LIFE = 12  # slots, in the rule of thumb
DAWN = 0.1  # hours with under this share of the coming output say little about its error
TERMS = 7
MAX_SHIFT = 12  # slots
SHIFT_MUST_LEAVE = 0.6  # of the squared error; weather alone can explain a smaller gain
REFIT_AFTER = 24  # slots
# The pull towards the rule of thumb, as a number of slots at the site's typical output. Errors
# far ahead come in long runs, so each slot there says less.
PULL, PULL_PER_LEAD = 0.02, 0.01


class Fit(NamedTuple):
    shift: int  # the forecast for this many slots later is the one that comes true
    weights: Floats  # for each lead and term


class Timeline(NamedTuple):
    """Watts in each slot of the past and the future, with NaN for unknown."""

    measured: Floats
    forecast: Floats

    def terms(self, shift: int, origins: Ints, leads: Ints) -> tuple[Floats, Floats]:
        """The rule of thumb for each origin and lead, and the terms that may correct it."""
        measured, targets = self.measured, origins + leads
        present = measured[origins]
        days_back = DAY * np.ceil(leads / DAY).astype(np.intp)
        yesterday = _or(measured[np.maximum(targets - days_back, 0)], present)
        yesterday_now = _or(measured[np.maximum(origins - DAY, 0)], present)
        last = len(self.forecast) - 1
        expected = _or(self.forecast[np.minimum(targets + shift, last)], yesterday)
        expected_now = _or(self.forecast[origins + shift], yesterday_now)
        error = present - expected_now
        # At dusk an error in watts vanishes with the sun, while an error in proportion carries on.
        scale = np.clip(expected / np.maximum(expected_now, 1e-9), 0.0, 2.0)
        error_before = _or(measured[origins - 1] - self.forecast[origins + shift - 1], error)
        thumb = expected + error * np.minimum(scale, 1.0) * 0.5 ** (leads / ERROR_HALF_LIFE)
        trend = (error - error_before) * scale
        # The share by which the last hours were off, which dawn's few watts hardly move.
        behind = origins[:, None] - np.arange(ERROR_HALF_LIFE)
        missed = measured[behind] - self.forecast[behind + shift]
        stated = np.nansum(measured[behind] - missed, axis=1)
        lately = np.nansum(missed, axis=1) / (stated + DAWN * ERROR_HALF_LIFE * expected + 1e-9)
        columns = [expected, error, error * scale, trend, lately.clip(-1, 1) * expected]
        columns += [present - expected, yesterday - expected]
        return thumb, np.column_stack(np.broadcast_arrays(*columns))


class RenewableModel:
    def __init__(self, slot: int) -> None:
        self.slot = slot  # the one that is being filled
        self.past = Timeline(np.full(PAST, np.nan), np.full(PAST, np.nan))
        self.scores = [Score(memory=7 * DAY, needed=8) for _ in LEADS]
        self.unfitted = 0
        self._fit = Fit(0, np.zeros((len(LEADS), TERMS)))
        self._readings, self._sum = 0, 0.0  # in the open slot
        self._issued: dict[int, list[tuple[int, float, float]]] = {}  # lead, learned, declared

    def observe(self, now: float, watts: float, forecast: Series | None) -> None:
        slot = math.floor(now / SLOT_SECONDS)
        if slot > self.slot:
            self._close_slot(forecast)
            steps = min(slot - self.slot, PAST)
            gap = np.full(steps, np.nan)
            self.past = Timeline(*(np.concatenate([each[steps:], gap]) for each in self.past))
            self.slot = slot
        if not self._readings:
            self.past.forecast[NOW] = _by_slot(forecast, slot, 1)[0]
        self._readings, self._sum = self._readings + 1, self._sum + watts

    @property
    def training_due(self) -> bool:
        return self.unfitted >= REFIT_AFTER

    def train(self) -> None:
        self.unfitted = 0
        past = Timeline(*(each.copy() for each in self.past))
        known = ~np.isnan(past.measured)
        shift = _best_shift(past)
        weights = np.zeros_like(self._fit.weights)
        power = float(np.mean(past.measured[known] ** 2)) if known.any() else 0.0
        for index, lead in enumerate(LEADS.tolist()):
            origins = np.arange(MAX_SHIFT + ERROR_HALF_LIFE, PAST - lead - MAX_SHIFT * (shift > 0))
            origins = origins[known[origins] & known[origins + lead]]
            if power and len(origins) >= DAY / 2:
                thumb, terms = past.terms(shift, origins, np.array([lead]))
                pull = power * (PULL + PULL_PER_LEAD * lead)
                misses = past.measured[origins + lead] - thumb
                weights[index] = _robust_ridge(terms, misses, pull)
        self._fit = Fit(shift, weights)

    def ahead(
        self, watts: float, forecast: Series | None, edges: Floats, declared: Floats
    ) -> Floats:
        """Mean watts between `edges`: as `declared` at the leads where that has done better."""
        trusted = np.array([score.beats_declared for score in self.scores], dtype=float)
        if not trusted.any() or not 0 <= edges[0] / SLOT_SECONDS - self.slot < 2:
            return declared
        leads = np.arange(1, FUTURE + 1)
        values = np.concatenate([[watts], self._predict(watts, forecast, leads)])
        series = Series(_edges(self.slot, FUTURE + 1), values)
        middles = (edges[:-1] + edges[1:]) / 2
        share = np.interp((middles - edges[0]) / SLOT_SECONDS, LEADS, trusted)
        share[edges[1:] > series.end] = 0.0
        blended: Floats = share * series.means(edges) + (1 - share) * declared
        return blended

    def _predict(self, watts: float, forecast: Series | None, leads: Ints) -> Floats:
        past, fit = self.past, self._fit
        timeline = Timeline(
            np.concatenate([past.measured[:NOW], [watts]]),
            np.concatenate([past.forecast, _by_slot(forecast, self.slot + 1, FUTURE)]),
        )
        thumb, terms = timeline.terms(fit.shift, np.array([NOW]), leads)
        weights = np.column_stack([np.interp(leads, LEADS, column) for column in fit.weights.T])
        predicted = thumb + (terms * weights).sum(axis=1)
        # What is dark by the forecast and was dark yesterday stays dark.
        dark = (terms[:, 0] == 0) & (terms[:, -1] == 0)
        most = np.fmax.reduce(np.concatenate(timeline))
        return np.where(dark, 0.0, np.clip(predicted, 0.0, most))

    def _close_slot(self, forecast: Series | None) -> None:
        """Score what was said of this slot, and put on record what is now said of later ones."""
        if not self._readings:
            return
        watts = self.past.measured[NOW] = self._sum / self._readings
        self._readings, self._sum = 0, 0.0
        self.unfitted += 1
        for index, learned, declared in self._issued.get(self.slot, ()):
            self.scores[index].record(abs(learned - watts), abs(declared - watts))
        self._issued = {slot: said for slot, said in self._issued.items() if slot > self.slot}
        predicted = self._predict(watts, forecast, LEADS).tolist()
        stated = np.full(FUTURE, watts)
        if forecast is not None:
            stated = np.nan_to_num(_by_slot(forecast, self.slot + 1, FUTURE))
        for index, lead in enumerate(LEADS.tolist()):
            said = (index, predicted[index], float(stated[lead - 1]))
            self._issued.setdefault(self.slot + lead, []).append(said)


def _edges(first: int, slots: int) -> Floats:
    return np.linspace(first * SLOT_SECONDS, (first + slots) * SLOT_SECONDS, slots + 1)


def _by_slot(forecast: Series | None, first: int, slots: int) -> Floats:
    """The mean of the part of each slot that the forecast covers."""
    if forecast is None:
        return np.full(slots, np.nan)
    edges = _edges(first, slots)
    covered = np.diff(np.clip(edges, forecast.start, forecast.end)) / SLOT_SECONDS
    return forecast.means(edges) / np.where(covered > 0, covered, np.nan)


def _or(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(values), otherwise, values)


def _robust_ridge(terms: Floats, misses: Floats, pull: float) -> Floats:
    """Fitted twice, the second time heeding large misses less: one storm must not set the rule."""
    from sklearn.linear_model import ridge_regression  # a second to import

    left = np.abs(misses - terms @ ridge_regression(terms, misses, pull, solver="cholesky"))
    heed = 1 / (1 + 2 * left / max(left.mean(), 1e-9))
    weights: Floats = ridge_regression(terms, misses, pull, sample_weight=heed, solver="cholesky")
    return weights


def _best_shift(past: Timeline) -> int:
    """By how many slots the forecast has run late over the last week, whatever its bias."""
    slots = np.arange(PAST - 7 * DAY, PAST - MAX_SHIFT)
    shifts = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    moved = past.forecast[slots + shifts[:, None]]
    usable = ~np.isnan(moved.sum(axis=0) + past.measured[slots])
    if np.count_nonzero(usable) < DAY * 0.75:
        return 0
    moved, measured = moved[:, usable], past.measured[slots][usable]
    gains = moved @ measured / np.maximum((moved**2).sum(axis=1), 1e-9)
    errors = ((gains[:, None] * moved - measured) ** 2).sum(axis=1)
    best = int(errors.argmin())
    return int(shifts[best]) if errors[best] < SHIFT_MUST_LEAVE * errors[MAX_SHIFT] else 0
