"""A meter's readings: running totals of energy, which now and then start again from zero."""

import re

import numpy as np
import pandas as pd

from policies.model.arrays import Floats, Mask

RISES_IN_A_RUN = 5  # fewer may be a morning's sunshine
TOTAL_OVER_RISE = 50  # energy in a period does not creep up by so small a share
JITTER = 0.001  # the share by which a reading may fall through rounding
JUMP = 100  # times a high rate: no plant does that, so it is a glitch or another meter's total

_OF_A_METER = re.compile(r"[ck]umul|lifetime|total|today|counter|reading|register|zähler|\bmeter\b")
_OF_A_PERIOD = re.compile(r"\b(period|interval|delta)\b|(\bper |/ ?)(\d+ ?)?(h|hour|min)\b")


def are_running_totals(name: str, values: Floats) -> bool:
    """Whether a column may be a meter's.

    A morning's energy by period and a day's counter can hold the very same numbers, so only the
    column's name can clear a long rise.
    """
    words = re.sub(r"[_-]", " ", name.lower())
    if _creep(values[values != 0]):
        return True
    steps, falls, resets = _changes(values)
    rises = np.sum(steps > 0)
    if _OF_A_METER.search(words):
        if np.array_equal(falls, resets) and rises >= 2 * resets.sum():
            return True
    elif _OF_A_PERIOD.search(words):
        return False
    # A day's counter stands still from dusk until its reset, however few steps the day had.
    stood = resets[2:] & (steps[1:-1] == 0) & (steps[:-2] == 0)
    each_run = 2 if 0 < stood.sum() == falls.sum() else RISES_IN_A_RUN
    return bool(rises >= each_run * max(falls.sum(), 1) and falls.sum() <= 2 * resets.sum())


def _changes(values: Floats) -> tuple[Floats, Mask, Mask]:
    """The steps, which of them fall, and which fall far enough to be a reset."""
    before, steps = values[:-1], np.diff(values)
    falls = steps < -JITTER * abs(before)
    return steps, falls, falls & (values[1:] < before / 2)


def _creep(values: Floats) -> bool:
    """Whether they mostly rise, and by little for their size."""
    steps, _, resets = _changes(values)
    rises = steps[steps > 0]
    mostly_rise = len(rises) > 3 * np.sum((steps < 0) & ~resets)
    return bool(mostly_rise and np.median(values) > TOTAL_OVER_RISE * np.median(rises))


def dropouts(readings: Floats) -> Mask:
    """Which readings are missing, or are zeros after which the count goes on where it was."""
    counts = pd.Series(np.where(readings == 0, np.nan, readings))
    resumes = (counts.bfill() >= counts.ffill()).to_numpy()
    return np.array(np.isnan(readings) | (readings == 0) & resumes)


def energy_between(times: Floats, readings: Floats) -> Floats:
    """After a reset the new reading is the energy. NaN where it jumps, or falls in another way."""
    steps, seconds, later = np.diff(readings), np.diff(times), readings[1:]
    rates = steps / seconds
    rising = rates[rates > 0]
    high = np.quantile(rising, 0.9, method="lower") if len(rising) > 2 else np.inf
    counted = (steps >= 0) & ~((rates > JUMP * high) & (steps > readings[:-1]))
    most = 2 * np.max(rates[counted], initial=0) * seconds  # more is another meter's total
    resets = (later >= 0) & (later < readings[:-1] / 2) & (later <= most)
    return np.select([counted, resets], [steps, later], np.nan)
