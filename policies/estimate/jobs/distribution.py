"""A predicted amount as a short table of quantiles, which answers in about a microsecond."""

from array import array
from bisect import bisect_right

import numpy as np

from policies.model.arrays import Floats

# Dense at the top, where due dates are decided and where a job that has run long ends up.
LEVELS = np.array(
    [0.0, 0.02, *np.arange(1, 19) / 20, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999, 1.0]
)
_LEVELS: list[float] = LEVELS.tolist()

# Past all that was predicted, a job is given a Pareto tail: half end within another 19%.
TAIL_EXPONENT = 0.25


class Distribution:
    __slots__ = ("_amounts",)

    def __init__(self, amounts: Floats) -> None:
        """One amount for each of `LEVELS`."""
        self._amounts = array("d", amounts.tobytes())

    def quantile(self, level: float) -> float:
        amounts = self._amounts
        above = bisect_right(_LEVELS, level)
        if above == len(amounts):
            return amounts[-1]
        share = (level - _LEVELS[above - 1]) / (_LEVELS[above] - _LEVELS[above - 1])
        return amounts[above - 1] + share * (amounts[above] - amounts[above - 1])

    def share_within(self, amount: float) -> float:
        amounts = self._amounts
        above = bisect_right(amounts, amount)
        if above in (0, len(amounts)):
            return 1.0 if above else 0.0
        share = (amount - amounts[above - 1]) / (amounts[above] - amounts[above - 1])
        return _LEVELS[above - 1] + share * (_LEVELS[above] - _LEVELS[above - 1])

    def quantile_beyond(self, reached: float, level: float) -> float:
        """The quantile among the outcomes that are larger than `reached`."""
        passed = self.share_within(reached)
        if passed >= 1:
            return reached * float(max(1 - level, 1e-3) ** -TAIL_EXPONENT)
        return max(self.quantile(passed + level * (1 - passed)), reached)
