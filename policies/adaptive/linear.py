"""A linear program built from blocks of variables and rows, and solved by HiGHS."""

import numpy as np
from numpy.typing import ArrayLike

from policies.model.arrays import Floats, Ints

# A program of this size takes some tens of milliseconds; this only ends a runaway.
TIME_LIMIT_SECONDS = 30.0


class Unsolved(Exception):
    """HiGHS found no optimum."""


class LinearProgram:
    def __init__(self) -> None:
        self._columns: list[Floats] = []  # cost, least, most
        self._rows: list[Floats] = []  # least, most
        self._entries: list[Floats] = []  # row, column, coefficient
        self._width = self._height = 0

    def variables(
        self, count: int, cost: ArrayLike = 0.0, least: ArrayLike = 0.0, most: ArrayLike = np.inf
    ) -> Ints:
        self._columns.append(_stacked(count, cost, least, most))
        self._width += count
        return np.arange(self._width - count, self._width)

    def rows(self, count: int, least: ArrayLike = -np.inf, most: ArrayLike = np.inf) -> Ints:
        self._rows.append(_stacked(count, least, most))
        self._height += count
        return np.arange(self._height - count, self._height)

    def add(self, rows: Ints, variables: Ints, coefficient: ArrayLike = 1.0) -> None:
        """Add `coefficient` times each variable to its row; the three broadcast together."""
        entries = np.array(np.broadcast_arrays(rows, variables, coefficient), dtype=float)
        entries = entries.reshape(3, -1)
        self._entries.append(entries[:, entries[2] != 0])

    def minimise(self) -> Floats:
        # These take a second to import, which no other policy should pay.
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import csc_array

        cost, least, most = np.hstack(self._columns)
        row, column, coefficient = np.hstack(self._entries)
        where = (row.astype(np.int32), column.astype(np.int32))
        matrix = csc_array((coefficient, where), shape=(self._height, self._width))
        rows = LinearConstraint(matrix, *np.hstack(self._rows))
        # Presolve is slower here, but gets past the rare program that is too ill-conditioned.
        for presolve in (False, True):
            options = {"time_limit": TIME_LIMIT_SECONDS, "presolve": presolve}
            result = milp(cost, constraints=rows, bounds=Bounds(least, most), options=options)
            if result.success:
                values: Floats = result.x
                return values
        raise Unsolved(result.message)


def _stacked(count: int, *parts: ArrayLike) -> Floats:
    stacked = np.empty((len(parts), count))
    for index, part in enumerate(parts):
        stacked[index] = part
    return stacked
