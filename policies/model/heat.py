"""How hot nodes are, and how hot they would become. It exists only where there are sensors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policies.model.arrays import Floats
from policies.model.cluster import Cluster

# A curve is known from no draw to the full one, and is believed a little past that.
MOST_LOAD = 1.2


@dataclass(frozen=True, eq=False)
class Heat:
    """Every array has one entry for each of `names`. A temperature is a node's hottest chip's."""

    names: list[str]
    celsius: Floats  # as read; NaN without a reading
    inlet: Floats  # as last read, else the mean of the others
    full_watts: Floats
    curve: Floats  # three rows: a polynomial in the share of `full_watts`, lowest power first

    def of(self, cluster: Cluster) -> Self:
        """In the order of the cluster's rows. A node that is new counts as an average one."""
        names = list(cluster.rows)
        if names == self.names:
            return self
        known = {name: row for row, name in enumerate(self.names)}
        rows = [known.get(name, -1) for name in names]
        return type(self)(
            names,
            np.append(self.celsius, np.nan)[rows],
            np.append(self.inlet, self.inlet.mean())[rows],
            np.append(self.full_watts, self.full_watts.mean())[rows],
            np.column_stack([self.curve, self.curve.mean(axis=1)])[:, rows],
        )

    @property
    def warmth(self) -> Floats:
        """How hot each node would be at its full draw, which compares nodes whatever they run."""
        return self.ahead(self.full_watts)

    def ahead(self, watts: Floats, rows: int | slice = slice(None)) -> Floats:
        """The temperature after ten minutes of this draw, as the node's profile reckons it."""
        load = np.minimum(watts / self.full_watts[rows], MOST_LOAD)
        constant, linear, square = self.curve[:, rows]
        celsius: Floats = constant + load * (linear + load * square)
        return celsius
