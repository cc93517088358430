"""The limits to steer by around a curtailment: down ahead of its start, and up again in steps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from policies.model.envelope import Curtailment
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.curves import watts_when_on

# For pods to stop, at somewhat over the default grace period, and for a BMC to set a cap.
STOPPING_SECONDS = 60.0
# Load returns over half of the curtailment's length, and at most this long.
RETURN_SECONDS, RETURN_STEPS = 1800.0, 6


def lead_seconds(snapshot: Snapshot) -> float:
    """How long it takes to stop a job, and then to power its node off."""
    shutdowns = (profile.shutdown_seconds for profile in snapshot.cluster.rows_by_profile())
    return STOPPING_SECONDS + max(shutdowns, default=0.0) + 2 * snapshot.step_seconds


def return_seconds(curtailment: Curtailment) -> float:
    return min((curtailment.end - curtailment.start) / 2, RETURN_SECONDS)


def binding(snapshot: Snapshot) -> list[Curtailment]:
    """Those that lower the grid limit and still bear on the site, each begun early by the lead."""
    envelope = snapshot.envelope
    if not envelope.curtailments:
        return []
    lead = lead_seconds(snapshot)
    return [
        replace(each, start=each.start - lead)
        for each in envelope.curtailments
        if each.limit_watts < envelope.grid_limit_watts and snapshot.now < each.end
    ]


def in_force(snapshot: Snapshot) -> list[Curtailment]:
    """Those that load is being shed for."""
    if not snapshot.envelope.curtailments:
        return []
    return [each for each in binding(snapshot) if each.start <= snapshot.now]


def steering_limit(snapshot: Snapshot) -> float:
    """The grid watts to keep within now."""
    limits = [snapshot.envelope.grid_limit_watts]
    if snapshot.envelope.curtailments:
        limits += [each.limit_watts for each in in_force(snapshot)]
        limits += _returning(snapshot)
    return min(limits)


def may_be_forced_out(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether a curtailment lets a job be evicted that is not interruptible."""
    below = (each.evict_below_priority for each in in_force(snapshot))
    allowed = any(each is not None and pod.priority < each for each in below)
    return allowed and pod.is_batch and pod.retried


def _returning(snapshot: Snapshot) -> Iterator[float]:
    """The last step is the month's peak, or where that says nothing, all that the site can draw."""
    for each in snapshot.envelope.curtailments:
        if 0 <= (share := (snapshot.now - each.end) / return_seconds(each)) < 1:
            top = snapshot.peak.watts
            if top <= each.limit_watts:
                full = watts_when_on(snapshot.cluster, np.full(len(snapshot.members), 1e9))
                top = float(full[snapshot.members].sum()) * snapshot.envelope.pue
            step = max(top - each.limit_watts, 0.0) / RETURN_STEPS
            yield each.limit_watts + step * (1 + int(share * RETURN_STEPS))
