"""Powering nodes on: for pods that wait now, and ahead of those that are planned."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from policies.guard.draft import Draft
from policies.model.actions import PowerOn, Wait
from policies.model.arrays import Mask
from policies.model.node import NodeState
from policies.model.pod import Control, Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import clock
from policies.placement.fit import feasible
from policies.placing import in_order
from policies.policy import Policy
from policies.rules.choices import cheapest
from policies.rules.headroom import Headroom, needs_headroom
from policies.rules.timing import boot_seconds


def wake_for_waiting(draft: Draft, policy: Policy) -> None:
    """Wake a node for each pod that no node which is on or booting will hold."""
    snapshot = draft.snapshot
    if not (snapshot.usable(NodeState.OFF) | snapshot.usable(NodeState.DRAINING)).any():
        return
    with expecting(snapshot, policy, boot_seconds(snapshot)) as wanted:
        pass
    for node, pod in wanted.items():
        until = pod.hold.until if pod.hold else math.inf
        when = "is waiting" if math.isinf(until) else f"starts at {clock(until, snapshot.now)}"
        draft.propose(PowerOn(node, f"{pod.key} needs it and {when}"))


@contextmanager
def expecting(snapshot: Snapshot, policy: Policy, seconds: float) -> Iterator[dict[str, Pod]]:
    """A what-if in which the pods that start within `seconds` are bound.

    Yields the nodes that would have to be woken for them, each with the first pod that needs it.
    """
    soon = [pod for pod in snapshot.waiting() if _starts_by(pod, snapshot.now + seconds)]
    wanted: dict[str, Pod] = {}
    with snapshot.cluster.what_if():
        if soon:
            _book(snapshot, policy, in_order(soon, policy, snapshot), wanted)
        yield wanted


def _starts_by(pod: Pod, time: float) -> bool:
    if pod.control is Control.NONE:
        return True
    return pod.hold is not None and (pod.hold.cause is Wait.NODE or pod.hold.until <= time)


def _book(snapshot: Snapshot, policy: Policy, pods: list[Pod], wanted: dict[str, Pod]) -> None:
    cluster = snapshot.cluster
    limited = policy.keeps_envelope and math.isfinite(snapshot.envelope.grid_limit_watts)
    headroom = Headroom(snapshot) if limited else None
    reachable = snapshot.members & cluster.available & ~_resting(snapshot)
    trial = Draft(snapshot)
    for pod in pods:
        fits = feasible(pod, cluster, reachable)
        if headroom and fits.any() and needs_headroom(pod, snapshot):
            fits &= headroom.allows(pod)
        # Calling off a drain is quicker and cheaper than a boot.
        for states in (
            (NodeState.ON, NodeState.BOOTING),
            (NodeState.DRAINING,),
            (NodeState.OFF,),
        ):
            among = fits & (cluster.in_state[states[0]] | cluster.in_state[states[-1]])
            if among.any():
                node = cluster.nodes[_choose(pod, snapshot, policy, among)]
                if node.state in (NodeState.DRAINING, NodeState.OFF):
                    if not trial.propose(PowerOn(node.name, "")):
                        break
                    wanted[node.name] = pod
                cluster.put_pod(pod.bound(node.name, snapshot.now))
                break


def _choose(pod: Pod, snapshot: Snapshot, policy: Policy, among: Mask) -> int:
    start = snapshot.plan.starts.get(pod.key) if snapshot.plan else None
    row = snapshot.cluster.rows.get(start.node or "") if start else None
    if row is not None and among[row]:
        return row
    return cheapest(policy.choose(pod, snapshot), among, snapshot.cluster)


def _resting(snapshot: Snapshot) -> Mask:
    """Nodes that are off and backed off, such as after a failed boot."""
    resting = snapshot.usable(NodeState.OFF)
    for node in snapshot.nodes(resting):
        resting[snapshot.cluster.rows[node.name]] = snapshot.now < node.retry_at
    return resting
