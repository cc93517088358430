"""Which nodes to wake for jobs whose turn has come, and which to empty."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from policies.adaptive.packing import Packer, Packing
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.work import unbroken_seconds
from policies.estimate.slack import boot_seconds, promised_start
from policies.framework.disruption import tenants, why_pinned
from policies.model.arrays import Mask
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy, Wake

# A node is switched by what the plan wants of it in this many slots, and not for a moment's gain.
SLOTS_AHEAD = 2
# Nodes are woken for this many jobs at a time.
MOST_JOBS = 200
# Nodes are filled to the brim on purpose, so a pod is moved off one only if it has no idle core.
OVERLOADED = 0.99


@dataclass(frozen=True)
class Switcher:
    packer: Packer

    def wakes(self, policy: Policy, snapshot: Snapshot) -> Iterator[Wake]:
        """Nodes that the plan wants, as long as the jobs that found no room would fill them."""
        if (packing := self.packer.of_plan(snapshot)) is None:
            return
        wanted = packing.wanted[:, :SLOTS_AHEAD].min(axis=1) > PARAMETERS.waste
        asleep = np.flatnonzero(wanted & snapshot.usable(NodeState.OFF) & snapshot.reachable())
        if not len(asleep) or (packing := self.packer.current(snapshot)) is None:
            return
        jobs = [packing.job(pod, snapshot) for pod in snapshot.waiting() if pod.may_wait]
        jobs = [job for job in jobs if job.seeks_room(snapshot.now)]
        takers = np.zeros(len(wanted))
        takers += sum(job.cores * packing.worth_filling(job, snapshot) for job in jobs[:MOST_JOBS])
        ceiling, price = packing.ceiling_cores[:, 0], min(packing.plan.prices.watt[0], 1)
        unhoused = takers - ceiling[snapshot.usable(NodeState.BOOTING)].sum()
        longest = -packing.wanted[asleep].sum(axis=1)
        for row in asleep[np.lexsort((longest, packing.curves.best_watts_per_core[asleep]))]:
            unfilled = 1 - unhoused[row] / ceiling[row]
            if unfilled < 1 and unfilled * price <= PARAMETERS.waste:
                yield Wake(snapshot.cluster.nodes[row].name, Why.TURN_OF_JOBS(jobs=len(jobs)))
                unhoused -= ceiling[row]

    def unwanted(self, snapshot: Snapshot) -> Mask:
        """Nodes that are empty, or that the plan does without and whose pods can all leave."""
        cluster, unneeded = snapshot.cluster, snapshot.empty()
        packing = self.packer.of_plan(snapshot)
        # Pods are not moved on the word of a planner that has fallen behind.
        if packing is None or snapshot.now > packing.plan.expires_at + boot_seconds(snapshot):
            return unneeded
        spare = packing.wanted[:, :SLOTS_AHEAD].max(axis=1) < PARAMETERS.kept_on
        for node in snapshot.nodes(snapshot.usable() & spare & ~unneeded):
            pods = tenants(cluster, node.name)
            unneeded[cluster.rows[node.name]] = all(_can_leave(p, snapshot, packing) for p in pods)
        return unneeded


def jobs_on(node: str, snapshot: Snapshot) -> tuple[str, ...]:
    """All are paused, and go on where there is room when their turn comes."""
    return tuple(pod.key for pod in tenants(snapshot.cluster, node) if pod.is_batch)


def may_move(pod: Pod, snapshot: Snapshot) -> bool:
    return unbroken_seconds(pod, snapshot.now) == 0 if pod.is_batch else why_pinned(pod) is None


def _can_leave(pod: Pod, snapshot: Snapshot, packing: Packing) -> bool:
    """Even a job with no slack leaves if power is short: what its node saves lets others run."""
    if not (movable := may_move(pod, snapshot)) or not pod.is_batch:
        return movable
    soon = snapshot.now + 3 * boot_seconds(snapshot)
    return bool(packing.plan.prices.shortage[0]) or promised_start(pod, snapshot) > soon
