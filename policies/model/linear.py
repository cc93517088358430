"""A sparse linear program, written a block of variables or rows at a time and solved by HiGHS."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from policies.model.arrays import Floats, Ints

_INFEASIBLE = 2


class Unsolved(ArithmeticError):
    """HiGHS found no optimum."""


class Infeasible(Unsolved):
    """The rows cannot all hold."""


class Optimum(NamedTuple):
    cost: float
    values: Floats  # by variable
    prices: Floats  # by row: what one more unit of its limit would add to the cost


class LinearProgram:
    """Minimises the cost of variables that lie between 0 and their most.

    A block has the shape that its arguments broadcast to, and is returned as indexes.
    """

    def __init__(self) -> None:
        self._columns = _Table()  # cost, most
        self._rows = _Table()  # limit, whether it is met exactly
        self._terms = _Table()  # row, column, coefficient

    def variables(self, most: ArrayLike, cost: ArrayLike = 0.0) -> Ints:
        return self._columns.append(cost, most)

    def at_most(self, limits: ArrayLike) -> Ints:
        """New rows: sums that may not exceed their limits."""
        return self._rows.append(limits, False)

    def exactly(self, totals: ArrayLike) -> Ints:
        return self._rows.append(totals, True)

    def add(self, rows: Ints, variables: Ints, coefficient: ArrayLike = 1.0) -> None:
        """Add `coefficient` times each variable to its row; the three broadcast together."""
        self._terms.append(rows, variables, coefficient)

    def minimise(
        self, method: Literal["highs-ds", "highs-ipm"] = "highs-ds", seconds: float = np.inf
    ) -> Optimum:
        """By the dual simplex, or the interior-point method, which is faster on large programs."""
        # These take a second to import, which no other policy should pay.
        from scipy.optimize import linprog
        from scipy.sparse import csr_array

        cost, most = self._columns.whole()
        limits, exact = self._rows.whole()
        terms, equal = self._terms.whole(), exact > 0
        row, column, coefficient = terms[:, terms[2] != 0]
        where = (row.astype(np.int32), column.astype(np.int32))
        matrix = csr_array((coefficient, where), shape=(len(limits), len(cost)))
        rows = (matrix[~equal], limits[~equal], matrix[equal], limits[equal])
        bounds = np.column_stack([np.zeros(len(most)), most])
        # Presolve slows the simplex, but gets past the rare program that is ill-conditioned.
        for presolve in (False, True) if method == "highs-ds" else (True,):
            options = {"time_limit": seconds, "presolve": presolve}
            answer = linprog(cost, *rows, bounds=bounds, method=method, options=options)
            if answer.success:
                prices = np.zeros(len(limits))
                prices[~equal], prices[equal] = answer.ineqlin.marginals, answer.eqlin.marginals
                return Optimum(float(answer.fun), answer.x, prices)
        failure = Infeasible if answer.status == _INFEASIBLE else Unsolved
        raise failure(f"the linear program was not solved: {answer.message}")


class _Table:
    """Arrays of equal length that grow a block at a time."""

    def __init__(self) -> None:
        self._blocks: list[Floats] = []
        self._length = 0

    def append(self, *parts: ArrayLike) -> Ints:
        """Returns the place of each new entry."""
        shape = np.broadcast(*parts).shape
        block = np.empty((len(parts), *shape))
        for index, part in enumerate(parts):
            block[index] = part
        self._blocks.append(block.reshape(len(parts), -1))
        first, self._length = self._length, self._length + block[0].size
        return np.arange(first, self._length).reshape(shape)

    def whole(self) -> Floats:
        return np.hstack(self._blocks)
