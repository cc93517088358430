"""A meter's readings: running totals of energy, which now and then start again from zero."""

import numpy as np
import pandas as pd

from policies.model.arrays import Floats, Mask

RISES_IN_A_RUN = 5  # fewer may be a morning's sunshine
TOTAL_OVER_RISE = 50  # energy in a period does not creep up by so small a share
JITTER = 0.001  # the share by which a reading may fall through rounding


def are_running_totals(values: Floats) -> bool:
    """Whether they only rise, apart from resets, or mostly rise and by little for their size."""
    before, steps = values[:-1], np.diff(values)
    rises, falls = steps[steps > 0], steps < -JITTER * abs(before)
    resets = falls & (values[1:] < before / 2)
    if len(rises) >= RISES_IN_A_RUN * max(resets.sum(), 1) and np.array_equal(falls, resets):
        return True
    mostly_rise = len(rises) > 3 * np.sum((steps < 0) & ~resets)
    return bool(mostly_rise and np.median(values) > TOTAL_OVER_RISE * np.median(rises))


def dropouts(readings: Floats) -> Mask:
    """Which readings are missing, or are zeros after which the count goes on where it was."""
    counts = pd.Series(np.where(readings == 0, np.nan, readings))
    resumes = (counts.bfill() >= counts.ffill()).to_numpy()
    return np.array(np.isnan(readings) | (readings == 0) & resumes)


def energy_between(times: Floats, readings: Floats) -> Floats:
    """After a reset the new reading is the energy. NaN where it falls in another way."""
    steps, seconds, later = np.diff(readings), np.diff(times), readings[1:]
    most = 2 * np.max(steps / seconds, initial=0) * seconds  # more is another meter's total
    resets = (later >= 0) & (later < readings[:-1] / 2) & (later <= most)
    return np.select([steps >= 0, resets], [steps, later], np.nan)
