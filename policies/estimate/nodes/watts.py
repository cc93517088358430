"""A node's watts by load: its profile's piecewise linear curve, bent to what the meters show."""

from dataclasses import replace

import numpy as np

from policies.estimate.nodes.examples import Regression
from policies.estimate.score import Score
from policies.model.arrays import Floats
from policies.model.node import PowerProfile

KNOTS = np.linspace(0.0, 1.0, 11)
MAX_CURVES = 32
# An error in the whole curve's level or slope is believed sooner than one at a single knot.
WHOLE_CURVE = 5.0


def _terms(loads: Floats) -> Floats:
    hats = np.maximum(1 - np.abs(loads[:, None] - KNOTS) * (len(KNOTS) - 1), 0.0)
    return np.column_stack([hats, np.full(len(loads), WHOLE_CURVE), WHOLE_CURVE * loads])


class Curve(Regression):
    """Shared by the nodes of one profile. At loads not yet seen, the profile's shape holds."""

    def __init__(self, stated: tuple[float, ...]) -> None:
        super().__init__()
        self._stated = PowerProfile(stated)
        self.fitted = self._stated

    def add(self, load: float, watts: float) -> None:
        at = np.array([load])
        learned, stated = (float(each.watts_at(at)[0]) for each in (self.fitted, self._stated))
        self.score.record(abs(learned - watts), abs(stated - watts))
        self.keep(load, watts - stated)

    def _fit(self, features: Floats, outcomes: Floats) -> None:
        from sklearn.linear_model import ridge_regression  # a second to import

        weights = ridge_regression(_terms(features[:, 0]), outcomes, 1.0, solver="cholesky")
        watts = self._stated.watts_at(KNOTS) + _terms(KNOTS) @ weights
        # More load never draws less, whatever the noise says.
        self.fitted = PowerProfile(tuple(np.maximum.accumulate(watts.clip(0.0)).tolist()))


class NodeWatts:
    def __init__(self) -> None:
        self.curves: dict[tuple[float, ...], Curve] = {}  # by the profile's own watts

    def curve(self, stated: tuple[float, ...]) -> Curve:
        if stated not in self.curves:
            kept = list(self.curves.items())[1 - MAX_CURVES :]
            self.curves = dict([*kept, (stated, Curve(stated))])
        return self.curves[stated]

    def corrected(self, profile: PowerProfile) -> PowerProfile:
        curve = self.curves.get(profile.watts)
        if curve is None or not curve.score.beats_declared:
            return profile
        return replace(profile, watts=curve.fitted.watts)

    def score(self) -> Score:
        """The mean over the profiles."""
        scores = [curve.score for curve in self.curves.values() if curve.score.samples]
        mean = Score(memory=len(scores), needed=1)
        for score in scores:
            mean.record(score.error, score.declared_error)
        mean.samples = sum(score.samples for score in scores)
        return mean

    @property
    def in_use(self) -> bool:
        return any(curve.score.beats_declared for curve in self.curves.values())
