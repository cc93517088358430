"""What the three small regressions share: a window of examples, a score, and when to refit."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from policies.estimate.score import Score
from policies.model.arrays import Floats

MAX_EXAMPLES = 1000
FIRST_FIT_AT = 20
REFIT_AFTER_SHARE = 0.5  # of the examples being new


class Regression(ABC):
    def __init__(self) -> None:
        self.score = Score(memory=500, needed=10)
        self.examples: deque[tuple[float, ...]] = deque(maxlen=MAX_EXAMPLES)  # the outcome last
        self.unfitted = 0

    def keep(self, *example: float) -> None:
        self.examples.append(example)
        self.unfitted += 1

    @property
    def training_due(self) -> bool:
        return self.unfitted >= max(FIRST_FIT_AT, REFIT_AFTER_SHARE * len(self.examples))

    def train(self) -> None:
        examples, self.unfitted = np.array(list(self.examples)), 0
        self._fit(examples[:, :-1], examples[:, -1])

    @abstractmethod
    def _fit(self, features: Floats, outcomes: Floats) -> None: ...
