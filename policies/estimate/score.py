"""How a model keeps its own score, always on outcomes that it had not yet seen."""

from dataclasses import dataclass

import numpy as np

from policies.model.arrays import Floats

# The quantile whose coverage every model reports.
REPORTED_QUANTILE = 0.9


@dataclass(frozen=True, slots=True)
class Report:
    """One model's standing, for metrics. Both errors are in `unit`."""

    model: str
    unit: str
    samples: int
    error: float
    declared_error: float
    coverage: float | None  # the share of outcomes within its 90% quantile, if it has quantiles
    in_use: bool


@dataclass(slots=True)
class Score:
    """Running means over about the last `memory` outcomes, so that a model can fall from grace."""

    memory: int
    needed: int  # fewer outcomes than this could be luck
    samples: int = 0
    error: float = 0.0
    declared_error: float = 0.0
    coverage: float | None = None

    def record(self, error: float, declared_error: float, covered: float | None = None) -> None:
        self.samples += 1
        weight = 1 / min(self.samples, self.memory)
        self.error += (error - self.error) * weight
        self.declared_error += (declared_error - self.declared_error) * weight
        if covered is not None:
            before = self.coverage or 0.0
            self.coverage = before + (covered - before) * weight

    @property
    def beats_declared(self) -> bool:
        return self.samples >= self.needed and self.error < self.declared_error

    def report(self, model: str, unit: str, in_use: bool | None = None) -> Report:
        in_use = self.beats_declared if in_use is None else in_use
        return Report(
            model, unit, self.samples, self.error, self.declared_error, self.coverage, in_use
        )


class Calibration:
    """Which of a model's own levels has lately covered each wanted share of outcomes.

    If outcomes pass its 90% quantile one time in five, a caller who asks for 90% is given a
    higher one.
    """

    def __init__(self, levels: Floats, memory: float, trust: float) -> None:
        """Levels rise from 0 to 1. Before any outcome they are believed as `trust` outcomes are."""
        self._levels, self._memory = levels, memory
        self._prior = np.diff(levels) * trust
        self.counts = np.zeros(len(levels) - 1)
        self.corrected = levels

    def record(self, ranks: Floats) -> None:
        """Count outcomes, each given as the number of the model's quantiles that it passed."""
        gaps = np.clip(ranks.astype(int) - 1, 0, len(self.counts) - 1)
        faded = self.counts * np.exp(-len(ranks) / self._memory)
        self.set_counts(faded + np.bincount(gaps, minlength=len(self.counts)))

    def set_counts(self, counts: Floats) -> None:
        covered = np.concatenate([[0.0], np.cumsum(counts + self._prior)])
        self.counts = counts
        self.corrected = np.interp(self._levels, covered / covered[-1], self._levels)
