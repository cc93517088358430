"""Gives back what no policy looks after any more: after an envelope is deleted, narrowed, set to
Observe, or given a policy that never resizes. It needs no record of what happened, so it also
works when that was done while no operator ran."""

import math
from collections.abc import Iterable

from controller.scheduler.sites.site import Site
from policies.framework.transaction import Transaction
from policies.model.actions import Resize
from policies.model.node import NodeState
from policies.model.snapshot import Snapshot

REASON = "back to the CPU that it declared, as no policy manages its size any more"


def nodes_to_release(site: Site, snapshot: Snapshot) -> list[str]:
    if site.enforced:
        return []
    taken = snapshot.members & ~snapshot.cluster.in_state[NodeState.ON]
    return [node.name for node in snapshot.nodes(taken)]


def release_pods(site: Site, transaction: Transaction, resized: Iterable[str]) -> None:
    if site.policy.keeps_envelope:
        return
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    for key in resized:
        pod = cluster.pods[key]
        row = cluster.rows.get(pod.node or "")
        if row is None or not snapshot.members[row]:
            continue
        # Then its request, and a Guaranteed limit, are managed.
        sized = site.policy.size is not None and pod.min_cpu is not None
        if sized and pod.guaranteed:
            continue
        whole = Resize(key, pod.cpu, math.inf, REASON)
        # Its request may have to wait for room on the node, but its throttle need not.
        if (sized or not transaction.propose(whole)) and pod.throttled:
            transaction.propose(Resize(key, pod.cpu_request, math.inf, REASON))
