"""A sparse linear program, written a block of variables or limits at a time."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from scipy.sparse import csr_array

from policies.model.arrays import Floats, Ints

INFEASIBLE = 2


class Program:
    """Minimises the cost of variables that lie between 0 and their most."""

    def __init__(self) -> None:
        self._most: list[float] = []
        self._costs: list[float] = []
        self._limits: list[float] = []
        self._terms: list[tuple[Floats, ...]] = []

    def variables(self, most: Floats, cost: ArrayLike = 0.0) -> Ints:
        self._most += most.tolist()
        self._costs += np.broadcast_to(cost, len(most)).tolist()
        return np.arange(len(self._most) - len(most), len(self._most))

    def at_most(self, limits: Floats) -> Ints:
        """New sums, each of which may not exceed its limit."""
        self._limits += limits.tolist()
        return np.arange(len(self._limits) - len(limits), len(self._limits))

    def add(self, sums: Ints, variables: Ints, factor: ArrayLike) -> None:
        self._terms.append(np.broadcast_arrays(factor, sums, variables))

    def least_cost(self) -> float | None:
        """None if the limits cannot all be met."""
        factors, sums, variables = (np.concatenate(each) for each in zip(*self._terms, strict=True))
        matrix = csr_array((factors, (sums, variables)), shape=(len(self._limits), len(self._most)))
        bounds = np.column_stack([np.zeros(len(self._most)), self._most])
        # The interior-point method takes half the time of the simplex on these.
        answer = linprog(self._costs, matrix, self._limits, bounds=bounds, method="highs-ipm")
        if answer.status == INFEASIBLE:
            return None
        if not answer.success:
            raise ArithmeticError(f"the linear program was not solved: {answer.message}")
        return float(answer.fun)
