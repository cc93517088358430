"""The temperature model of one kind of machine: chosen on held-back data, used while it wins."""

from collections import deque

import numpy as np

from policies.estimate.heat.dynamics import Model, Windows, by_rule_of_thumb, fit_each, misses
from policies.estimate.score import Score
from policies.model.arrays import Floats

MAX_WINDOWS = 600
FIRST_FIT_AT = 24
REFIT_AFTER_SHARE = 0.4  # of the windows being new
HELD_BACK_SHARE = 0.25  # the newest


class Kind:
    """One thread may `train` while another calls the rest."""

    def __init__(self) -> None:
        self.score = Score(memory=200, needed=10)
        self.model: Model | None = None
        self.held_back_errors: dict[str, float] = {}  # of each candidate, at the last fit
        self._windows: deque[Floats] = deque(maxlen=MAX_WINDOWS)
        self._unfitted = 0

    def add(self, windows: Windows) -> None:
        """Score what would have been said of each window, then keep it to learn from."""
        if model := self.model:
            ours, rules = (misses(way(windows), windows) for way in (model.ahead, by_rule_of_thumb))
            for error, declared_error in zip(ours.tolist(), rules.tolist(), strict=True):
                self.score.record(error, declared_error)
        self._windows.extend(np.stack(windows, axis=1))
        self._unfitted += len(windows.load)

    @property
    def training_due(self) -> bool:
        return self._unfitted >= max(FIRST_FIT_AT, REFIT_AFTER_SHARE * len(self._windows))

    def train(self) -> None:
        kept, self._unfitted = list(self._windows), 0
        windows = Windows(*np.stack(kept, axis=1))
        split = round(len(kept) * (1 - HELD_BACK_SHARE))
        models, held_back = fit_each(windows.rows(slice(split))), windows.rows(slice(split, None))
        errors = {
            each.name: float(misses(each.ahead(held_back), held_back).mean()) for each in models
        }
        self.model, self.held_back_errors = min(models, key=lambda each: errors[each.name]), errors

    def ahead(self, windows: Windows) -> Floats:
        if self.model is not None and self.score.beats_declared:
            return self.model.ahead(windows)
        return by_rule_of_thumb(windows)
