"""Whether the envelope has power for one more pod, or one more node."""

import math

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.cluster import Cluster
from policies.model.envelope import Precedence
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power import added_watts, envelope_watts, modelled_watts, site_watts, watts_when_on
from policies.rules.timing import latest_start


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

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # Meters lag, so they only correct the model: what this cycle adds is always modelled.
        modelled = float(modelled_watts(snapshot.cluster)[snapshot.members].sum())
        correction = site_watts(snapshot) - modelled * snapshot.envelope.pue
        self._ceiling = envelope_watts(snapshot) - correction

    @property
    def watts(self) -> float:
        snapshot = self._snapshot
        committed = float(_committed_watts(snapshot.cluster)[snapshot.members].sum())
        return self._ceiling - committed * snapshot.envelope.pue

    def allows(self, pod: Pod) -> Mask:
        """The nodes on which the pod stays inside, counting the waking of those that are off."""
        cluster = self._snapshot.cluster
        watts = added_watts(pod, cluster)
        off = cluster.in_state[NodeState.OFF]
        if off.any():
            awake = np.maximum(watts_when_on(cluster, cluster.load) + watts, _boot_watts(cluster))
            watts = np.where(off, awake - modelled_watts(cluster), watts)
        return watts * self._snapshot.envelope.pue <= self.watts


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
