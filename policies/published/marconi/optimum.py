"""Which nodes to have on, and which takes a pod, at the least total cost.

The cost is a sum over nodes, and only the count of spare nodes ties them together. So each node
takes its cheaper state, and the spares are the empty nodes that cost the least extra to have on.
"""

from dataclasses import dataclass

import numpy as np

from policies.model.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Problem:
    """A cost is infinite where a node cannot be in that state; one of the two always can."""

    off: Floats
    on: Floats
    empty: Mask
    spare: int  # empty nodes to have on, as far as there are any

    def nodes_on(self) -> Mask:
        """The best states while no pod is to be placed."""
        on = self.on < self.off
        on[self._spares_in_order()[: self.spare]] = True
        return on

    def totals(self, hosting: Floats) -> Floats:
        """For each node, the least total if it takes a pod, at `hosting` in place of `on`."""
        least = np.minimum(self.on, self.off)
        order = self._spares_in_order()
        extra = self.on[order] - least[order]
        totals: Floats = least.sum() + extra[: self.spare].sum() + hosting - least
        # A spare that takes the pod is replaced by the next in line.
        next_in_line = extra[self.spare] if len(order) > self.spare else 0.0
        totals[order[: self.spare]] += next_in_line - extra[: self.spare]
        return totals

    def _spares_in_order(self) -> Ints:
        rows = np.flatnonzero(self.empty & np.isfinite(self.on))
        return rows[np.maximum(self.on[rows] - self.off[rows], 0.0).argsort(kind="stable")]
