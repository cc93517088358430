"""How much batch work comes in each hour of the day, learned from the jobs that have ended."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from policies.model.arrays import Floats
from policies.model.estimator import DAY_SECONDS, Arrivals
from policies.model.pod import Pod

HOURS = 24
MEMORY_SECONDS = 7 * DAY_SECONDS
# History starts with this long a time in which nothing came, so that one burst is not a habit.
QUIET_SECONDS = DAY_SECONDS
# A job that came at ten says nearly as much about nine and eleven.
SMOOTHING = {-2: 1 / 9, -1: 2 / 9, 0: 3 / 9, 1: 2 / 9, 2: 1 / 9}


@dataclass(frozen=True)
class ArrivalModel:
    """Sums that fade with age. It is replaced and never changed, as threads share it."""

    since: float
    counted_at: float
    core_seconds: Floats = field(default_factory=lambda: np.zeros(HOURS))  # by hour, UTC
    run_seconds: float = 0.0  # summed over every core-second, as is the next
    slack_seconds: float = 0.0

    def with_job(self, pod: Pod, now: float, run_seconds: float, cores: float) -> Self:
        released, work = max(pod.created_at, pod.not_before), run_seconds * cores
        longest = max(pod.estimate_seconds or 0.0, run_seconds)
        slack = min(max((pod.due_at or released) - released - longest, 0.0), DAY_SECONDS)
        left = self._left_at(now)
        core_seconds = self.core_seconds * left
        core_seconds[int(released % DAY_SECONDS / DAY_SECONDS * HOURS)] += work
        return replace(
            self,
            counted_at=max(now, self.counted_at),
            core_seconds=core_seconds,
            run_seconds=self.run_seconds * left + work * run_seconds,
            slack_seconds=self.slack_seconds * left + work * slack,
        )

    def ahead(self, edges: Floats) -> Arrivals | None:
        """What is expected between each pair of `edges`, the first of which is now."""
        now, total = float(edges[0]), float(self.core_seconds.sum())
        if min(total, self.run_seconds) <= 0:
            return None
        seen = -MEMORY_SECONDS * math.expm1(-max(now - self.since, 0.0) / MEMORY_SECONDS)
        hourly = sum(share * np.roll(self.core_seconds, by) for by, share in SMOOTHING.items())
        by_hour = np.append(0.0, np.cumsum(hourly))
        days, hours = np.divmod(edges / DAY_SECONDS * HOURS, HOURS)
        so_far = (days - days[0]) * total + np.interp(hours, np.arange(HOURS + 1), by_hour)
        daily = self._left_at(now) * DAY_SECONDS / (seen + QUIET_SECONDS)
        means = (self.run_seconds / total, self.slack_seconds / total)
        return Arrivals(np.diff(so_far) * daily, *means)

    def _left_at(self, now: float) -> float:
        return math.exp(-max(now - self.counted_at, 0.0) / MEMORY_SECONDS)
