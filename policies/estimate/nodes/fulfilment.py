"""The chance that a job meets its due date, from the time that it has and how busy its node is."""

import math

import numpy as np

from policies.estimate.nodes.examples import Regression
from policies.model.arrays import Floats

SUREST = 0.999


def _log_odds(chance: float) -> float:
    chance = min(max(chance, 1 - SUREST), SUREST)
    return math.log(chance / (1 - chance))


class Fulfilment(Regression):
    """A logistic regression. `unhindered` is the chance at full speed, by the run-time model."""

    _weights: tuple[float, ...] = (0.0, 1.0, 0.0)

    def add(self, unhindered: float, load: float, declared: bool, on_time: bool) -> None:
        self.score.record((self._chance(unhindered, load) - on_time) ** 2, declared != on_time)
        self.keep(_log_odds(unhindered), load, float(on_time))

    def predict(self, unhindered: float, load: float, declared: bool) -> float:
        return self._chance(unhindered, load) if self.score.beats_declared else float(declared)

    def _chance(self, unhindered: float, load: float) -> float:
        intercept, by_odds, by_load = self._weights
        log_odds = intercept + by_odds * _log_odds(unhindered) + by_load * load
        return (1 + math.tanh(log_odds / 2)) / 2

    def _fit(self, features: Floats, outcomes: Floats) -> None:
        from sklearn.linear_model import LogisticRegression  # a second to import

        if np.ptp(outcomes):
            fitted = LogisticRegression().fit(features, outcomes)
            self._weights = (float(fitted.intercept_[0]), *fitted.coef_[0].tolist())
