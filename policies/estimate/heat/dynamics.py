"""Three ways to fit how a node's temperature follows its power and its inlet air.

All step one sample at a time, from the last two temperatures and loads. ARX fits that step by
least squares. Output-error keeps ARX's form and fits the whole run ahead, so sensor noise does not
bias it. Nonlinear ARX adds squares and products, for fans that speed up.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from policies.model.arrays import Floats

PAST, AHEAD = 12, 10  # samples
# Temperatures are fitted as a rise over the inlet in this unit, so that every term is about 1.
SCALE_CELSIUS, USUAL_INLET = 50.0, 22.0
RIDGE = 1e-3
PLAUSIBLE = (-20.0, 150.0)  # a nonlinear model can run away outside what it has seen
# The rule of thumb that a model has to beat: the rise from no draw to the full one, at once.
FULL_RISE_CELSIUS = 50.0


class Windows(NamedTuple):
    """A row for each stretch of one node: PAST samples, then AHEAD more."""

    celsius: Floats
    load: Floats  # the share of its full watts, in the period that ended with the sample
    inlet: Floats

    def rows(self, which: slice) -> "Windows":
        return Windows(self.celsius[which], self.load[which], self.inlet[which])


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    weights: Floats
    nonlinear: bool = False

    def ahead(self, windows: Windows) -> Floats:
        """The AHEAD temperatures, knowing only the loads to come. The past may have gaps.

        The model's mean miss over the past is taken to go on. That is how one model serves
        nodes whose dust, paste and fans differ.
        """
        celsius, inlet = windows.celsius[:, :PAST], windows.inlet[:, PAST - 1]
        load = windows.load
        fitted = self._step(*_lagged(Windows(celsius, load[:, :PAST], windows.inlet[:, :PAST])))
        miss = np.nansum(celsius[:, 2:] - fitted, axis=1) / (PAST - 2)
        last = np.where(np.isnan(celsius[:, -1]), inlet, celsius[:, -1])
        run = [np.where(np.isnan(celsius[:, -2]), last, celsius[:, -2]), last]
        for at in range(PAST, PAST + AHEAD):
            stepped = self._step(run[-1], run[-2], load[:, at], load[:, at - 1], inlet)
            run.append(np.clip(stepped + miss, *PLAUSIBLE))
        return np.column_stack(run[2:])

    def _step(self, *lagged: Floats) -> Floats:
        rise: Floats = _terms(self.nonlinear, *lagged) @ self.weights
        return lagged[-1] + SCALE_CELSIUS * rise


def by_rule_of_thumb(windows: Windows) -> Floats:
    last = slice(PAST - 1, PAST)
    celsius, load = windows.celsius[:, last], windows.load[:, last]
    base = np.where(np.isnan(celsius), windows.inlet[:, last], celsius - FULL_RISE_CELSIUS * load)
    return base + FULL_RISE_CELSIUS * windows.load[:, PAST:]


def misses(predicted: Floats, windows: Windows) -> Floats:
    """Each window's mean error over all the steps ahead, in degrees."""
    errors: Floats = np.abs(predicted - windows.celsius[:, PAST:]).mean(axis=1)
    return errors


def fit_each(windows: Windows) -> Iterator[Model]:
    """The simplest first."""
    yield (arx := _fit_step("arx", windows, nonlinear=False))
    yield _fit_run(arx, windows)
    yield _fit_step("nonlinear-arx", windows, nonlinear=True)


def _fit_step(name: str, windows: Windows, nonlinear: bool) -> Model:
    terms = np.concatenate(_terms(nonlinear, *_lagged(windows)))
    rises = (windows.celsius - windows.inlet)[:, 2:].ravel() / SCALE_CELSIUS
    weights = np.linalg.solve(terms.T @ terms + RIDGE * np.eye(terms.shape[1]), terms.T @ rises)
    return Model(name, weights.astype(float), nonlinear)


def _fit_run(start: Model, windows: Windows) -> Model:
    from scipy.optimize import least_squares  # slow to import

    def errors(weights: Floats) -> Floats:
        missed = replace(start, weights=weights).ahead(windows) - windows.celsius[:, PAST:]
        # The second part pins the weights that the data leave open.
        return np.append(missed / SCALE_CELSIUS, np.sqrt(RIDGE) * (weights - start.weights))

    return Model("output-error", least_squares(errors, start.weights, ftol=1e-4, max_nfev=20).x)


def _lagged(windows: Windows) -> tuple[Floats, ...]:
    celsius, load, inlet = windows
    return celsius[:, 1:-1], celsius[:, :-2], load[:, 2:], load[:, 1:-1], inlet[:, 2:]


def _terms(nonlinear: bool, *lagged: Floats) -> Floats:
    last, before, load, load_before, inlet = lagged
    rise, rise_before = (last - inlet) / SCALE_CELSIUS, (before - inlet) / SCALE_CELSIUS
    warm_air = (inlet - USUAL_INLET) / SCALE_CELSIUS
    terms = [rise, rise_before, load, load_before, warm_air, np.ones_like(rise)]
    if nonlinear:
        terms += [rise * rise, rise * load, load * load, rise * warm_air]
    return np.stack(terms, axis=-1)
