"""Whether the envelope has power for one more pod, or one more node."""

import math
from functools import cached_property

import numpy as np

from policies.estimate.slack import latest_start
from policies.model.actions import Wait
from policies.model.arrays import Floats, Mask
from policies.model.cluster import Cluster
from policies.model.envelope import Precedence
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.curves import (
    added_watts,
    envelope_watts,
    modelled_watts,
    site_watts,
    watts_when_on,
)
from policies.scheduling.fair_sharing import Shares

# A pod that uses this share of its limit wants more.
AT_LIMIT = 0.9


def needs_headroom(pod: Pod, snapshot: Snapshot) -> bool:
    """Services start whatever the supply; a job does if its due date overrides the limit."""
    envelope = snapshot.envelope
    if not pod.is_batch or pod.run_now or math.isinf(envelope.grid_limit_watts):
        return False
    if envelope.precedence is Precedence.DUE_DATE and pod.due_at is not None:
        return snapshot.now < latest_start(pod, snapshot)
    return True


class Headroom:
    """The watts left in an envelope, kept current through the changes of one cycle."""

    def __init__(self, snapshot: Snapshot, policy: Policy | None = None) -> None:
        self._snapshot, self._sustains = snapshot, policy and policy.sustains
        self._ceiling = envelope_watts(snapshot)
        # Meters lag, so they only correct the model: what this cycle adds is always modelled.
        if snapshot.readings.node_watts:
            modelled = float(modelled_watts(snapshot.cluster)[snapshot.members].sum())
            self._ceiling -= site_watts(snapshot) - modelled * snapshot.envelope.pue

    @cached_property
    def _owed(self) -> float:
        return _owed_watts(self._snapshot)

    @property
    def watts(self) -> float:
        snapshot = self._snapshot
        committed = float(_committed_watts(snapshot.cluster)[snapshot.members].sum())
        return self._ceiling - self._owed - committed * snapshot.envelope.pue

    def binds(self, pod: Pod) -> bool:
        """Whether the pod must fit. A job's annotations exempt it only until another
        namespace, whose jobs hold less, is waiting for power."""
        if needs_headroom(pod, self._snapshot):
            return True
        if not pod.takes_turns:
            return False
        others = {name for name, priority in self._short if priority >= pod.priority}
        if not others - {pod.namespace}:
            return False
        shares = Shares(self._snapshot.cluster)
        return min(map(shares.of, others)) < shares.of(pod.namespace)

    @cached_property
    def _short(self) -> set[tuple[str, int]]:
        """The namespace and priority of each pod that is held for want of power."""
        return {
            (pod.namespace, pod.priority)
            for pod in self._snapshot.waiting()
            if pod.hold and pod.hold.cause is Wait.ENVELOPE
        }

    def allows(self, pod: Pod) -> Mask:
        """The nodes on which the pod stays inside, counting the waking of those that are off."""
        snapshot = self._snapshot
        within = starting_watts(pod, snapshot.cluster) * snapshot.envelope.pue <= self.watts
        return within & self._sustains(pod, snapshot) if self._sustains and within.any() else within


def starting_watts(pod: Pod, cluster: Cluster) -> Floats:
    """What starting the pod would add on each node, with the waking of one that is off."""
    watts = added_watts(pod, cluster)
    off = cluster.in_state[NodeState.OFF]
    if off.any():
        awake = np.maximum(watts_when_on(cluster, cluster.load) + watts, _boot_watts(cluster))
        watts = np.where(off, awake - modelled_watts(cluster), watts)
    return watts


def _owed_watts(snapshot: Snapshot) -> float:
    """What throttled pods are going without. Freed power is theirs before it is a new job's."""
    cluster = snapshot.cluster
    withheld = np.zeros(len(cluster.nodes))
    for pod in snapshot.running():
        if pod.throttled and not pod.guaranteed and cluster.use(pod) >= AT_LIMIT * pod.cpu_limit:
            withheld[cluster.rows[pod.node or ""]] += max(pod.peak_cpu - pod.cpu_limit, 0.0)
    if not withheld.any():
        return 0.0
    owed = watts_when_on(cluster, cluster.load + withheld) - watts_when_on(cluster, cluster.load)
    return float(owed.sum()) * snapshot.envelope.pue


def _committed_watts(cluster: Cluster) -> Floats:
    """A booting node counts for the more of its boot and of what it will draw once it is up."""
    watts = modelled_watts(cluster)
    booting = cluster.in_state[NodeState.BOOTING]
    if booting.any():
        watts = np.where(booting, np.maximum(watts, watts_when_on(cluster, cluster.load)), watts)
    return watts


def _boot_watts(cluster: Cluster) -> Floats:
    watts = np.zeros(len(cluster.nodes))
    for profile, rows in cluster.rows_by_profile().items():
        watts[rows] = profile.boot_watts
    return watts
