"""Predicts one amount of a job, such as its run time, as a multiple of what was declared.

The prediction is a mixture of three samples: the owner's similar jobs, which work from the second
run on; a forest over everybody's jobs, once there are enough; and the declared figure, which
keeps the high quantiles honest while the other two know little.
"""

import math
from collections import deque
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from policies.estimate.jobs.distribution import LEVELS, Distribution
from policies.estimate.jobs.forest import Forest
from policies.estimate.jobs.history import Ended, History, Precedents, Submission, features
from policies.estimate.score import REPORTED_QUANTILE, Calibration, Score
from policies.model.arrays import Floats
from policies.model.pod import Pod

MAX_EXAMPLES = 4000
FIRST_FOREST_AT = 100
REFIT_AFTER_SHARE = 0.15  # of the examples being new
MAX_CACHED = 50_000
CALIBRATE_EVERY = 16

# Weights in the mixture. A precedent weighs between 1 and 144, by how alike it is.
FOREST_WEIGHT = 60.0
DECLARED_WEIGHT, DECLARED_WEIGHT_BESIDE_FOREST = 30.0, 1.0
MOST_FOR_PRECEDENTS_BESIDE_FOREST = 40.0
# Where the declared figure puts its weight: on itself, and a little on overruns.
_OVERRUNS = np.log([1.0, 1.0, 1.1, 1.5, 2.0])
_OVERRUN_SHARES = np.array([0.45, 0.45, 0.07, 0.025, 0.005])

# With nothing declared, this many runs of the workload, or else of its owner, stand in.
RUNS_OF_WORKLOAD, RUNS_OF_OWNER = 3, 16
# Outcomes closer than this, as a ratio, are the same: nothing can be learned from them.
RESOLUTION = 1e-3
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, with no random state to keep


class _Cached(NamedTuple):
    created_at: float
    declared: float
    latest: Ended | None  # its owner's last job when this was worked out
    distribution: Distribution | None


class JobModel:
    def __init__(self) -> None:
        self.score = Score(memory=300, needed=5)
        self._history = History()
        self._examples: deque[tuple[list[float], Ended]] = deque(maxlen=MAX_EXAMPLES)
        self._unfitted = 0
        self._forest: Forest | None = None
        self.calibration = Calibration(LEVELS, memory=1000, trust=100)
        self._ranks: list[float] = []
        self._cache: dict[str, _Cached] = {}

    def add(self, ended: Ended) -> None:
        """Score what would have been said of the job when it started, then learn from it."""
        if not ended.plausible:
            return
        precedents = self._history.precedents(ended.job, ended.started_at)
        row = features(ended.job, precedents)
        if mixture := self._mixture(precedents, row):
            self._judge(ended.outcome, np.interp(LEVELS, *mixture))
        self._remember(ended, row)

    def restore(self, ended: Ended) -> None:
        """Learn from a job that was scored before a restart."""
        precedents = self._history.precedents(ended.job, ended.started_at)
        self._remember(ended, features(ended.job, precedents))

    def remembered(self) -> list[Ended]:
        examples = {ended for _, ended in list(self._examples)}
        return sorted(examples | self._history.everything(), key=lambda job: (job.ended_at, job))

    @property
    def training_due(self) -> bool:
        enough = max(FIRST_FOREST_AT, REFIT_AFTER_SHARE * len(self._examples))
        return self._unfitted >= enough

    def train(self) -> None:
        examples, self._unfitted = list(self._examples), 0
        outcomes = np.array([ended.outcome for _, ended in examples])
        if np.ptp(outcomes) > RESOLUTION:
            self._forest = Forest.fit(np.array([row for row, _ in examples]), outcomes)

    def predict(self, job: Submission, before: float = math.inf) -> Distribution | None:
        """From the jobs that ended before a time. None if they say nothing about this one."""
        precedents = self._history.precedents(job, before)
        mixture = self._mixture(precedents, features(job, precedents))
        if mixture is None:
            return None
        return Distribution(job.declared * np.exp(np.interp(self.calibration.corrected, *mixture)))

    def cached(self, pod: Pod, declared: float) -> Distribution | None:
        """A waiting job is thought over whenever another of its owner's ends; a running one not.

        Those that end while it runs are the short ones, and would only mislead.
        """
        latest = self._history.latest(pod.owner)
        known = self._cache.get(pod.key)
        same_pod = known and known.created_at == pod.created_at and known.declared == declared
        if known and same_pod and (pod.started_at is not None or known.latest is latest):
            return known.distribution
        if len(self._cache) >= MAX_CACHED:
            self._cache = {}
        before = math.inf if pod.started_at is None else pod.started_at
        distribution = self.predict(Submission.of(pod, declared), before)
        self._cache[pod.key] = _Cached(pod.created_at, declared, latest, distribution)
        return distribution

    def forget(self, pod: Pod) -> None:
        self._cache.pop(pod.key, None)

    def keep_only(self, keys: Container[str]) -> None:
        """Forget the jobs that have failed or been deleted, of which nobody tells."""
        self._cache = {key: each for key, each in self._cache.copy().items() if key in keys}

    def _anchor(self, precedents: Precedents) -> float | None:
        """The outcome that stands as the safety net: that the declared figure is right."""
        return 0.0 if precedents.jobs or self._forest else None

    def _mixture(self, precedents: Precedents, row: list[float]) -> tuple[Floats, Floats] | None:
        """Rising levels, and the outcome at each."""
        anchor, forest = self._anchor(precedents), self._forest
        if anchor is None:
            return None
        outcomes = [np.array([ended.outcome for ended in precedents.jobs]), anchor + _OVERRUNS]
        weights = [np.array(precedents.weights), _OVERRUN_SHARES * DECLARED_WEIGHT]
        if forest is not None:
            weights[0] /= 1 + sum(precedents.weights) / MOST_FOR_PRECEDENTS_BESIDE_FOREST
            weights[1] = _OVERRUN_SHARES * DECLARED_WEIGHT_BESIDE_FOREST
            outcomes.append(forest.outcomes_like(row))
            weights.append(np.full(len(outcomes[-1]), FOREST_WEIGHT / len(outcomes[-1])))
        sample = np.concatenate(outcomes)
        order = sample.argsort(kind="stable")
        ordered = np.concatenate(weights)[order]
        reached = ordered.cumsum()
        return (reached - ordered / 2) / reached[-1], sample[order]

    def _judge(self, outcome: float, quantiles: Floats) -> None:
        levels = np.interp((0.5, REPORTED_QUANTILE), LEVELS, self.calibration.corrected)
        median, high = np.interp(levels, LEVELS, quantiles).tolist()
        error, declared_error = (max(abs(miss), RESOLUTION) for miss in (outcome - median, outcome))
        self.score.record(error, declared_error, outcome <= high + RESOLUTION)
        self._ranks.append(_rank(outcome, quantiles, self.score.samples * _GOLDEN % 1))
        if len(self._ranks) == CALIBRATE_EVERY:
            self.calibration.record(np.array(self._ranks))
            self._ranks = []

    def _remember(self, ended: Ended, row: list[float]) -> None:
        self._history.add(ended)
        self._examples.append((row, ended))
        self._unfitted += 1


def _rank(outcome: float, quantiles: Floats, share: float) -> float:
    """How many quantiles an outcome passed. One that equals several lies at `share` among them.

    Were it always the lowest, a job that repeats itself exactly would drag every quantile down.
    """
    below, through = quantiles.searchsorted([outcome - 1e-9, outcome + 1e-9]).tolist()
    if through - below < 2:
        return float(below)
    level = LEVELS[below] + share * (LEVELS[through - 1] - LEVELS[below])
    return float(LEVELS.searchsorted(level, "right"))


class UndeclaredModel(JobModel):
    """For jobs without an estimate: `declared` is one second, and their longest run is the net."""

    def _anchor(self, precedents: Precedents) -> float | None:
        jobs = precedents.jobs
        own_runs = precedents.of_workload and len(jobs) >= RUNS_OF_WORKLOAD
        if own_runs or len(jobs) >= RUNS_OF_OWNER:
            return max(ended.outcome for ended in jobs)
        return None
