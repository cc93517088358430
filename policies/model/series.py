"""A quantity over time, such as a forecast, in which each value holds until the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from policies.model.arrays import Floats


@dataclass(frozen=True, eq=False)
class Series:
    """`values[i]` holds from `edges[i]` to `edges[i + 1]`. Outside the edges nothing is known."""

    edges: Floats
    values: Floats

    @classmethod
    def from_points(cls, times: Sequence[float] | Floats, values: Sequence[float] | Floats) -> Self:
        """Two or more points in rising order; the last holds as long as the step before it."""
        starts = np.asarray(times, dtype=float)
        end = starts[-1] + (starts[-1] - starts[-2])
        return cls(np.append(starts, end), np.asarray(values, dtype=float))

    @property
    def start(self) -> float:
        return float(self.edges[0])

    @property
    def end(self) -> float:
        return float(self.edges[-1])

    def covers(self, time: float) -> bool:
        return self.start <= time < self.end

    def at(self, time: float, outside: float = 0.0) -> float:
        if not self.covers(time):
            return outside
        return float(self.values[self.edges.searchsorted(time, "right") - 1])

    def means(self, edges: Floats, outside: float = 0.0) -> Floats:
        """The mean between each pair of `edges`, so that resampling conserves energy."""
        inside = np.diff(np.clip(edges, self.start, self.end))
        widths = np.diff(edges)
        area = np.diff(np.interp(edges, self.edges, self._area))
        means: Floats = (area + (widths - inside) * outside) / widths
        return means

    def between(self, start: float, end: float) -> Self:
        """The steps that overlap `start` to `end`, whole."""
        first = max(int(self.edges.searchsorted(start, "right")) - 1, 0)
        last = max(int(self.edges.searchsorted(end, "left")), first)
        return type(self)(self.edges[first : last + 1], self.values[first:last])

    @cached_property
    def _area(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.values * np.diff(self.edges))])
