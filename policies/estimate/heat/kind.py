"""The temperature model of one kind of machine: chosen on held-back data, used while it wins."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from policies.estimate.heat.dynamics import Model, Windows, by_rule_of_thumb, fit_each, misses
from policies.estimate.heat.lstm import FEWEST_WINDOWS, Lstm, fit_lstm
from policies.estimate.score import Score
from policies.model.arrays import Floats
from policies.model.estimator import DAY_SECONDS
from policies.model.node import PowerProfile

MAX_WINDOWS = 600
FIRST_FIT_AT = 24
REFIT_AFTER_SHARE = 0.4  # of the windows being new
HELD_BACK_SHARE = 0.25  # the newest
FORGOTTEN_AFTER_SECONDS = 30 * DAY_SECONDS


def fit_forms(windows: Windows) -> Iterator[Model | Lstm]:
    """The simplest first."""
    simple = {}
    for model in fit_each(windows):
        simple[model.name] = model
        yield model
    if len(windows.load) >= FEWEST_WINDOWS:
        yield fit_lstm(windows, stand_in=simple["output-error"])


class Kind:
    """One thread may `train` while another calls the rest."""

    def __init__(self) -> None:
        self.score = Score(memory=200, needed=10)
        self.model: Model | Lstm | None = None
        self.held_back_errors: dict[str, float] = {}  # of each candidate, at the last fit
        self.seen_at = 0.0
        self.windows: deque[Floats] = deque(maxlen=MAX_WINDOWS)
        self._unfitted = 0

    def add(self, windows: Windows) -> None:
        """Score what would have been said of each window, then keep it to learn from."""
        if model := self.model:
            ours, rules = (misses(way(windows), windows) for way in (model.ahead, by_rule_of_thumb))
            for error, declared_error in zip(ours.tolist(), rules.tolist(), strict=True):
                self.score.record(error, declared_error)
        self.windows.extend(np.stack(windows, axis=1))
        self._unfitted += len(windows.load)

    @property
    def training_due(self) -> bool:
        return self._unfitted >= max(FIRST_FIT_AT, REFIT_AFTER_SHARE * len(self.windows))

    def split(self) -> tuple[Windows, Windows]:
        """The windows to learn from, and those that are held back."""
        windows = Windows(*np.stack(list(self.windows), axis=1))
        at = round(len(windows.load) * (1 - HELD_BACK_SHARE))
        return windows.rows(slice(at)), windows.rows(slice(at, None))

    def train(self) -> None:
        (taught, held_back), self._unfitted = self.split(), 0
        models = list(fit_forms(taught))
        errors = {
            each.name: float(misses(each.ahead(held_back), held_back).mean()) for each in models
        }
        self.model, self.held_back_errors = min(models, key=lambda each: errors[each.name]), errors

    def ahead(self, windows: Windows) -> Floats:
        if self.model is not None and self.score.beats_declared:
            return self.model.ahead(windows)
        return by_rule_of_thumb(windows)


class Kinds(dict[str, Kind]):
    """Named by envelope and stated watts, so that a restart finds each again."""

    def of(self, envelope: str | None, profile: PowerProfile, now: float) -> Kind:
        watts = (*profile.watts, *(each.busy_watts for each in profile.devices))
        name = " ".join([envelope or "", *(f"{each:g}" for each in watts)])
        if name not in self:
            for other, kind in list(self.items()):
                if now - kind.seen_at > FORGOTTEN_AFTER_SECONDS:
                    del self[other]
            self[name] = Kind()
        self[name].seen_at = now
        return self[name]
