"""The limits to steer by around a curtailment: down ahead of its start, and up again in steps."""

import math
from collections.abc import Iterable, Iterator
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


def with_returns(
    listed: Iterable[Curtailment], before: Iterable[Curtailment], now: float
) -> tuple[Curtailment, ...]:
    """The listed windows that are not over, and those from `before` that load is returning from.

    So one that is withdrawn while under way ends now, and one that came too late is left out.
    """
    ahead = [each for each in listed if now < each.end]
    going_on = {each.key for each in ahead}
    gone = (each for each in before if each.key not in going_on)
    ended = (replace(each, end=min(each.end, now)) for each in gone if each.start < now)
    return (*ahead, *(each for each in ended if now < each.end + return_seconds(each)))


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
    return [each for each in binding(snapshot) if each.start <= snapshot.now]


def lowest_within(seconds: float, snapshot: Snapshot) -> float:
    """The lowest limit that load will be shed for within so long."""
    soon = (each for each in binding(snapshot) if each.start <= snapshot.now + seconds)
    return min((each.limit_watts for each in soon), default=math.inf)


def steering_limit(snapshot: Snapshot) -> float:
    """The grid watts to keep within now."""
    limits = [snapshot.envelope.grid_limit_watts]
    if snapshot.envelope.curtailments:
        limits += [lowest_within(0.0, snapshot), *_returning(snapshot)]
    return min(limits)


def forces_out(curtailment: Curtailment, pod: Pod) -> bool:
    """Whether it lets a job be evicted that is not interruptible."""
    below = curtailment.evict_below_priority
    return below is not None and pod.priority < below and pod.is_batch and pod.retried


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
