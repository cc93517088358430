"""The fourth form of the temperature model: an LSTM, after section 4.3 of the Marconi 100 thesis.

It is trained as there: Adam on shuffled minibatches at a falling rate, keeping the weights that do
best on a validation set. It has one small layer where the thesis has two of 50 units, and so no
dropout, because it learns from hundreds of windows, in the operator, and runs for every node.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from policies.estimate.heat.dynamics import AHEAD, PAST, SCALE_CELSIUS, USUAL_INLET, Model, Windows
from policies.model.arrays import Floats

UNITS = 8
READ = 6  # of the PAST samples
EPOCHS, BATCH = 50, 48
RATE, LAST_RATE_SHARE = 0.03, 0.05
VALIDATION_SHARE = 0.15
FEWEST_WINDOWS = 120  # several hundred weights cannot be learned from less
# A network levels off outside what it has seen, so it would take a new high for harmless.
FAMILIAR_WITHIN = 0.1
CHANGE_CELSIUS = 5.0  # the unit of its answers


class Weights(NamedTuple):
    gates: Floats  # from a step's inputs and the last output, to four gates of UNITS each
    readout: Floats


@dataclass(frozen=True, eq=False)
class Lstm:
    weights: Weights
    lowest: Floats  # of each input in training
    highest: Floats
    stand_in: Model  # for a past with gaps, or inputs beyond those
    name: str = "lstm"

    def ahead(self, windows: Windows) -> Floats:
        predicted, inputs = self.stand_in.ahead(windows), _inputs(windows)
        within = (inputs > self.lowest - FAMILIAR_WITHIN) & (
            inputs < self.highest + FAMILIAR_WITHIN
        )
        known = within.all(axis=(0, 2))
        # Single precision is faster, which counts with thousands of nodes.
        single: Any = np.float32
        changes = _Run(self.weights, inputs[:, known].astype(single)).answers.T
        predicted[known] = windows.celsius[known, PAST - 1 : PAST] + CHANGE_CELSIUS * changes
        return predicted


def fit_lstm(windows: Windows, stand_in: Model) -> Lstm:
    """The same windows give the same weights."""
    draw, inputs = np.random.default_rng(0), _inputs(windows)
    wanted = (windows.celsius[:, PAST:] - windows.celsius[:, PAST - 1 : PAST]).T / CHANGE_CELSIUS
    validation, training = np.split(
        draw.permutation(inputs.shape[1]), [round(VALIDATION_SHARE * inputs.shape[1])]
    )
    weights = first_weights(inputs.shape[2], draw)
    adam, best, least = _Adam(weights), weights, np.inf
    for rate in RATE * LAST_RATE_SHARE ** np.linspace(0, 1, EPOCHS):
        for rows in np.array_split(draw.permutation(training), max(len(training) // BATCH, 1)):
            weights = adam.step(weights, gradient(weights, inputs[:, rows], wanted[:, rows]), rate)
        if (missed := loss(weights, inputs[:, validation], wanted[:, validation])) < least:
            best, least = weights, missed
    return Lstm(best, inputs.min(axis=(0, 1)), inputs.max(axis=(0, 1)), stand_in)


def first_weights(inputs: int, draw: np.random.Generator) -> Weights:
    rows = inputs + UNITS
    return Weights(draw.normal(0, rows**-0.5, (rows, 4 * UNITS)), draw.normal(0, 0.3, UNITS))


def loss(weights: Weights, inputs: Floats, wanted: Floats) -> float:
    """A smooth absolute error, since the forms are compared by their absolute errors."""
    return float(np.hypot(_Run(weights, inputs).answers - wanted, _SMOOTH).mean())


def gradient(weights: Weights, inputs: Floats, wanted: Floats) -> Weights:
    """Of `loss`, by backpropagation through time."""
    run = _Run(weights, inputs, for_training=True)
    missed = run.answers - wanted
    by_answer = missed / np.hypot(missed, _SMOOTH) / missed.size
    to_gates, to_readout = np.zeros_like(weights.gates), np.zeros(UNITS)
    by_output = by_cell = np.zeros((inputs.shape[1], UNITS))
    for at, (joined, gates, cell_before, squashed) in reversed(list(enumerate(run.steps))):
        keep, admit, show, candidate = _split(gates)
        if at >= READ:
            to_readout += by_answer[at - READ] @ (show * squashed)
            by_output = by_output + by_answer[at - READ, :, None] * weights.readout
        by_cell = by_cell + by_output * show * (1 - squashed**2)
        by_sums = np.hstack(
            [
                by_cell * cell_before * keep * (1 - keep),
                by_cell * candidate * admit * (1 - admit),
                by_output * squashed * show * (1 - show),
                by_cell * admit * (1 - candidate**2),
            ]
        )
        to_gates += joined.T @ by_sums
        by_output, by_cell = by_sums @ weights.gates[-UNITS:].T, by_cell * keep
    return Weights(to_gates, to_readout)


_SMOOTH = 0.2
# The logistic function is a scaled tanh, so one call serves all four gates.
_HALF = np.repeat([0.5, 0.5, 0.5, 1.0], UNITS)


class _Run:
    """One pass over inputs that are indexed by step, window and quantity."""

    def __init__(self, weights: Weights, inputs: Floats, for_training: bool = False) -> None:
        self.steps: list[tuple[Floats, Floats, Floats, Floats]] = []
        output = cell = np.zeros((inputs.shape[1], UNITS), inputs.dtype)
        half, answers = _HALF.astype(inputs.dtype), []
        halved = weights.gates.astype(inputs.dtype) * half
        for step in inputs:
            joined, cell_before = np.hstack([step, output]), cell
            gates = np.tanh(joined @ halved) * half + (1 - half)
            keep, admit, show, candidate = _split(gates)
            cell = keep * cell + admit * candidate
            squashed = np.tanh(cell)
            output = show * squashed
            answers.append(output @ weights.readout)
            if for_training:
                self.steps.append((joined, gates, cell_before, squashed))
        self.answers = np.array(answers[READ:])


class _Adam:
    def __init__(self, weights: Weights) -> None:
        self._moments = [np.zeros((2, *each.shape)) for each in weights]
        self._steps = 0

    def step(self, weights: Weights, slopes: Weights, rate: float) -> Weights:
        self._steps += 1
        rate *= np.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        moved = []
        for each, slope, (mean, square) in zip(weights, slopes, self._moments, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            moved.append(each - rate * mean / (np.sqrt(square) + 1e-8))
        return Weights(*moved)


def _split(gates: Floats) -> list[Floats]:
    return [gates[:, at : at + UNITS] for at in range(0, 4 * UNITS, UNITS)]


def _inputs(windows: Windows) -> Floats:
    """At each step ahead it knows the load, and otherwise only the last readings."""
    steps = np.arange(PAST - READ, PAST + AHEAD)
    held = np.minimum(steps, PAST - 1)
    celsius, inlet, load = windows.celsius[:, held], windows.inlet[:, held], windows.load[:, steps]
    quantities = [
        (celsius - inlet) / SCALE_CELSIUS,
        (celsius - celsius[:, -1:]) / CHANGE_CELSIUS / 4,
        load,
        2 * (load - load[:, READ - 1 : READ]),
        (inlet - USUAL_INLET) / SCALE_CELSIUS,
        np.broadcast_to(steps >= PAST, load.shape),
        np.ones_like(load),
    ]
    return np.stack([each.T for each in quantities], axis=-1)
