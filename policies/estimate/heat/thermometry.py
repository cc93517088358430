"""Turns one envelope's sensor readings into temperature models, and those into `Heat`."""

import math
from collections.abc import Mapping

import numpy as np

from policies.estimate.heat.dynamics import AHEAD, PAST, USUAL_INLET, Windows
from policies.estimate.heat.kind import Kind, Kinds
from policies.estimate.score import Report, Score
from policies.model.arrays import Floats, Ints
from policies.model.cluster import CPU, Cluster
from policies.model.heat import Heat
from policies.model.node import NodeState, PowerProfile
from policies.model.snapshot import Snapshot, Temperatures
from policies.power.curves import watts_when_on
from policies.power.ledger import Ledger

SAMPLE_SECONDS = 60.0
# Of each kind, this many nodes are learned from at a time: those whose load changed the most,
# since that is what a placement asks about. So the cost does not grow with the cluster.
LEARNED_FROM = 16
# A node's curve is the parabola through what its model predicts at these loads.
KNOTS = np.array([0.2, 0.6, 1.0])
_THROUGH_KNOTS = np.linalg.inv(np.vander(KNOTS, increasing=True))
CELSIUS, LOAD, INLET = range(3)


class Thermometry:
    """One thread calls `observe`; one other at a time may `train`."""

    def __init__(self) -> None:
        self.heat: Heat | None = None
        self.kinds: dict[PowerProfile, Kind] = {}
        self._own = Kinds()
        self._seen: Mapping[str, Temperatures] = {}
        self._names: list[str] = []
        self._history = np.zeros((3, 0, PAST + AHEAD))  # quantity, node, sample
        self._inlets: dict[str, float] = {}  # a node that is off reports none
        self._sample_at = -math.inf
        self._samples = 0

    def observe(self, snapshot: Snapshot, saved: Kinds | None = None) -> None:
        """Call it as often as is convenient. It costs nothing without sensors.

        Its models are those in `saved`, if they are to outlive it.
        """
        readings, now = snapshot.readings.temperatures, snapshot.now
        if not readings or not snapshot.members.any():
            self.heat, self._seen = None, {}
            return
        due = not 0 < self._sample_at - now <= SAMPLE_SECONDS
        if not due and readings == self._seen:
            return
        self._seen = readings
        self._follow(snapshot, self._own if saved is None else saved)
        cluster = snapshot.cluster
        full_watts = _full_watts(cluster)
        ledger = Ledger(snapshot)
        modelled, metered = ledger.modelled_by_node, ledger.drawn_by_node
        celsius, inlet = self._read(snapshot)
        present = np.stack([celsius, metered / full_watts, inlet])
        if due:
            self._sample(snapshot, present)
        # What the meters show beyond the profile is taken to last as long as the node's work.
        unmodelled = np.where(cluster.workloads > 0, metered - modelled, 0.0) / full_watts
        curve = self._curves(snapshot, present, unmodelled)
        self.heat = Heat(self._names, celsius, inlet, full_watts, curve)

    @property
    def training_due(self) -> bool:
        return any(kind.training_due for kind in self.kinds.values())

    def train(self) -> None:
        for kind in self.kinds.values():
            if kind.training_due:
                kind.train()

    def reports(self) -> list[Report]:
        """The mean over the kinds that have been scored."""
        scores = [kind.score for kind in self.kinds.values() if kind.score.samples]
        if not scores:
            return []
        mean = Score(memory=len(scores), needed=1)
        for score in scores:
            mean.record(score.error, score.declared_error)
        mean.samples = sum(score.samples for score in scores)
        in_use = any(score.beats_declared for score in scores)
        return [mean.report("node_temperature", "celsius", in_use)]

    def _follow(self, snapshot: Snapshot, kinds: Kinds) -> None:
        """Keep up with nodes and profiles that come and go."""
        cluster, members = snapshot.cluster, snapshot.members
        self.kinds = {
            profile: kinds.of(snapshot.envelope.name, profile, snapshot.now)
            for profile, rows in cluster.rows_by_profile().items()
            if members[rows].any()
        }
        if (names := list(cluster.rows)) != self._names:
            known = {name: row for row, name in enumerate(self._names)}
            padded = np.pad(self._history, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
            self._history = padded[:, [known.get(name, -1) for name in names]]
            self._inlets = {name: self._inlets[name] for name in names if name in self._inlets}
            self._names = names

    def _read(self, snapshot: Snapshot) -> tuple[Floats, Floats]:
        cluster = snapshot.cluster
        chips = {}
        for name, read in snapshot.readings.temperatures.items():
            if read.inlet is not None and name in cluster.rows:
                self._inlets[name] = read.inlet
            if read.hottest is not None:
                chips[name] = read.hottest
        celsius = np.array([chips.get(name, math.nan) for name in self._names], dtype=float)
        # A reading may outlive its node's power-off by minutes.
        celsius[cluster.in_state[NodeState.OFF] | ~snapshot.members] = np.nan
        usual = sum(self._inlets.values()) / len(self._inlets) if self._inlets else USUAL_INLET
        return celsius, np.array(
            [self._inlets.get(name, usual) for name in self._names], dtype=float
        )

    def _sample(self, snapshot: Snapshot, present: Floats) -> None:
        if abs(snapshot.now - self._sample_at) >= SAMPLE_SECONDS:  # samples were missed
            self._history[:], self._sample_at = np.nan, snapshot.now
        self._sample_at += SAMPLE_SECONDS
        self._history = np.dstack([self._history[:, :, 1:], present])
        self._samples += 1
        if self._samples % AHEAD:
            return
        whole = np.isfinite(self._history.sum(axis=(0, 2)))
        change = np.ptp(self._history[LOAD, :, PAST - 1 :], axis=1)
        for kind, rows in self._rows_by_kind(snapshot):
            usable = rows[whole[rows]]
            chosen = usable[np.argsort(-change[usable], kind="stable")[:LEARNED_FROM]]
            if len(chosen):
                kind.add(Windows(*self._history[:, chosen]))

    def _curves(self, snapshot: Snapshot, present: Floats, unmodelled: Floats) -> Floats:
        """Run each node on from the present at each of KNOTS."""
        at_knots = np.zeros((len(KNOTS), len(self._names)))
        for kind, rows in self._rows_by_kind(snapshot):
            past = np.dstack([self._history[:, rows, -PAST:-1], present[:, rows]])
            celsius, load, inlet = np.tile(past, (1, len(KNOTS), 1))
            to_come = (KNOTS[:, None] + unmodelled[rows]).reshape(-1, 1).repeat(AHEAD, axis=1)
            predicted = kind.ahead(Windows(celsius, np.hstack([load, to_come]), inlet))
            at_knots[:, rows] = predicted[:, -1].reshape(len(KNOTS), -1)
        curves: Floats = _THROUGH_KNOTS @ at_knots
        return curves

    def _rows_by_kind(self, snapshot: Snapshot) -> list[tuple[Kind, Ints]]:
        rows = snapshot.cluster.rows_by_profile()
        return [(kind, rows[profile]) for profile, kind in self.kinds.items()]


def _full_watts(cluster: Cluster) -> Floats:
    watts = watts_when_on(cluster, cluster.allocatable[CPU])
    for profile, rows in cluster.rows_by_profile().items():
        for device in profile.devices:
            unclaimed = cluster.free(device.resource)[rows]
            watts[rows] += unclaimed * (device.busy_watts - device.idle_watts)
    return np.maximum(watts, 1.0)
