"""`schedule_one`: the node for one pod, whether it is then bound, woken for or only imagined."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from policies.estimate.heat.ceiling import ceiling_heat, cool_enough
from policies.model.actions import Resize, Wait
from policies.model.arrays import Floats, Mask
from policies.model.cluster import CPU
from policies.model.node import Node, NodeState
from policies.model.pod import Control, Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.model.workloads import MAX_GANG_PODS
from policies.policy import Policy
from policies.power.ledger import Ledger
from policies.scheduling.admission import Admission
from policies.scheduling.filters.fit import feasible, why_not
from policies.scheduling.preference import preferred, staying_on_first
from policies.scheduling.queue import in_order
from policies.scheduling.scores import cheapest

SOONEST_FIRST = (
    NodeState.ON,
    NodeState.BOOTING,
    NodeState.DRAINING,
    NodeState.OFF,
    NodeState.STOPPING,
)


@dataclass(frozen=True, slots=True)
class Placement:
    pod: Pod  # at the size with which it would start
    resize: Resize | None  # which gives it that size
    node: Node  # it may have to be woken first
    overloads: bool  # the policy would rather that it went on none of the nodes that it fits


@dataclass(frozen=True, slots=True)
class Unplaced:
    cause: Wait
    reason: Reason


NO_COOL_NODE = Unplaced(Wait.NODE, Why.NO_COOL_NODE())
NO_IDLE_CORES = Unplaced(Wait.NODE, Why.NO_IDLE_CORES())
NO_POWER = Unplaced(Wait.ENVELOPE, Why.NO_POWER())


class Scheduler:
    """For the pods of one cycle."""

    def __init__(self, policy: Policy, snapshot: Snapshot) -> None:
        self.policy, self.snapshot = policy, snapshot
        ledger = Ledger(snapshot) if policy.keeps_envelope else None
        self.admission = Admission(ledger) if ledger and ledger.limited else None

    def schedule_one(self, pod: Pod, among: Mask | None = None) -> Placement | Unplaced:
        """Size a pending pod, filter `among` (default: the envelope's nodes), and score them."""
        snapshot, cluster = self.snapshot, self.snapshot.cluster
        pod, resize = self._sized(pod)
        if among is None:
            among = snapshot.members & cluster.available
        fits = self._filter(pod, among)
        if isinstance(fits, Unplaced):
            return fits
        powered = fits
        if self.admission and self.admission.must_fit(pod):
            powered = fits & self.admission.allows(pod)
        if not powered.any():
            return NO_POWER
        costs = self.policy.score(pod, snapshot)
        if (row := self._nominated(pod, powered)) is not None:
            return Placement(pod, resize, cluster.nodes[row], overloads=False)
        if (good := self._worth_choosing(pod, powered, costs)).any():
            return Placement(pod, resize, self._select(pod, good, costs), overloads=False)
        node = self._select(pod, powered, cluster.load - cluster.allocatable[CPU])
        if self._would_slow_others(pod, node):
            return NO_POWER if (fits & ~powered & np.isfinite(costs)).any() else NO_IDLE_CORES
        return Placement(pod, resize, node, overloads=True)

    def schedule_unit(self, pod: Pod, among: Mask | None = None) -> list[Placement] | Unplaced:
        """Place a pod, or as many members of its gang as fit, if those are enough to run."""
        if pod.gang is None:
            outcome = self.schedule_one(pod, among)
            return outcome if isinstance(outcome, Unplaced) else [outcome]
        gang = self.snapshot.cluster.gangs.of(pod)
        if len(gang.waiting) > MAX_GANG_PODS and pod.control is not Control.NONE:
            return Unplaced(Wait.UNSCHEDULABLE, Why.GANG_TOO_LARGE(limit=MAX_GANG_PODS))
        placements: list[Placement] = []
        optional = len(gang.waiting) - max(gang.needed, 1)
        with self.snapshot.cluster.what_if():
            for member in sorted(gang.waiting, key=_hardest_first):
                outcome = self.schedule_one(member, among)
                if isinstance(outcome, Placement):
                    placements.append(outcome)
                    self.assume_awake(outcome)
                elif (optional := optional - 1) < 0:
                    return as_a_gang(outcome, gang.needed)
        return placements

    def assume_awake(self, placement: Placement) -> None:
        """In a what-if, bind the pod and boot its node, so that the ledger counts both."""
        cluster = self.snapshot.cluster
        if (node := cluster.node(placement.node.name)).state is NodeState.OFF:
            cluster.put_node(replace(node, state=NodeState.BOOTING, state_since=self.snapshot.now))
        self.assume(placement)

    def assume(self, placement: Placement) -> None:
        """In a what-if, bind the pod."""
        self.snapshot.cluster.put_pod(placement.pod.bound(placement.node.name, self.snapshot.now))

    def reschedule(self, pods: list[Pod], among: Mask) -> Pod | None:
        """In a what-if, evict pods and bind their replacements. Returns one that finds no node.

        Kubernetes cannot move a pod: it evicts one and a scheduler places another. So a move is
        judged by what the scheduler would then do, or the replacement could come straight back.
        """
        snapshot = self.snapshot
        replacements = [_replacement(pod, snapshot.now) for pod in pods]
        for pod in replacements:
            snapshot.cluster.put_pod(pod)
        for pod in in_order(replacements, self.policy, snapshot):
            placement = self.schedule_one(pod, among)
            if isinstance(placement, Unplaced):
                return pod
            self.assume(placement)
        return None

    def _sized(self, pod: Pod) -> tuple[Pod, Resize | None]:
        if pod.least_cpu is None:
            return pod, None
        policy, start = self.policy, self.snapshot.planned(pod)
        request = policy.request(pod, self.snapshot) if policy.request else pod.cpu_request
        limit, cause = pod.cpu_limit, Why.EXPECTED_USE
        if start is not None and (start.cpu_request or start.cpu_limit):
            request, limit = start.cpu_request or request, start.cpu_limit or limit
            cause = Why.PLANNED_SIZE
        elif pod.guaranteed:
            limit = request
        request, limit = pod.size_within_bounds(request, limit)
        if (request, limit) == (pod.cpu_request, pod.cpu_limit):
            return pod, None
        reason = Why.REQUEST_SET(change="set", request=request, cause=cause(), declared=pod.cpu)
        return pod.resized(request, limit, self.snapshot.now), Resize(
            pod.key, request, limit, reason
        )

    def _filter(self, pod: Pod, among: Mask) -> Mask | Unplaced:
        """Kubernetes' rules, then the policy's, then the temperature ceiling."""
        fits = feasible(pod, self.snapshot.cluster, among)
        if not fits.any():
            return Unplaced(Wait.UNSCHEDULABLE, self._why_none_fits(pod, among))
        in_vain = self.snapshot.woken_in_vain.get(pod.key)
        if in_vain and not (fits := fits & self._still_worth_waking(in_vain)).any():
            return Unplaced(Wait.UNSCHEDULABLE, Why.WOKEN_IN_VAIN(nodes=" and ".join(in_vain[:2])))
        if pod.control is Control.NONE:  # its own scheduler knows nothing of the rest
            return fits
        for each in self.policy.filters:
            passes = each.passes(pod, self.snapshot)
            if passes is not None and not (fits := fits & passes).any():
                return Unplaced(each.cause, each.reason)
        if ceiling_heat(self.snapshot):
            # Apart, or a node would be woken for a pod that an empty one which is on will take.
            on = self.snapshot.cluster.in_state[NodeState.ON]
            awake, asleep = (cool_enough(pod, self.snapshot, fits & each) for each in (on, ~on))
            fits = awake | asleep
        return fits if fits.any() else NO_COOL_NODE

    def _still_worth_waking(self, in_vain: tuple[str, ...]) -> Mask:
        """One node that lets a pod down may be broken. Two show that the templates are wrong."""
        awake = self.snapshot.awake()
        if len(in_vain) > 1:
            return awake
        others: Mask = self.snapshot.cluster.by_row({in_vain[0]: 1}) == 0
        return awake | others

    def _why_none_fits(self, pod: Pod, among: Mask) -> Reason:
        members, cluster = self.snapshot.members, self.snapshot.cluster
        causes = [why_not(pod, cluster, among)]
        if out := np.count_nonzero(members & ~cluster.available):
            causes.append(f"{out} cordoned or not Ready")
        total = np.count_nonzero(members)
        return Why.NO_NODE_FITS(total=total, causes=", ".join(filter(None, causes)))

    def _nominated(self, pod: Pod, fits: Mask) -> int | None:
        cluster = self.snapshot.cluster
        row = cluster.rows.get(pod.nominated_node or "")
        return (
            row if row is not None and fits[row] and cluster.in_state[NodeState.ON][row] else None
        )

    def _worth_choosing(self, pod: Pod, fits: Mask, costs: Floats) -> Mask:
        good = fits if pod.control is Control.NONE else fits & np.isfinite(costs)
        on = good & self.snapshot.cluster.in_state[NodeState.ON]
        return on if on.any() else good & ~self._backed_off

    def _select(self, pod: Pod, fits: Mask, costs: Floats) -> Node:
        """Of the nodes that are ready soonest and suit the pod best: as planned, else cheapest."""
        cluster = self.snapshot.cluster
        tiers = (fits & cluster.in_state[state] for state in SOONEST_FIRST)
        among = preferred(pod, cluster, next(tier for tier in tiers if tier.any()))
        start = self.snapshot.planned(pod)
        row = cluster.rows.get(start.node or "") if start else None
        if row is None or not among[row]:
            among = staying_on_first(cluster, among) if self.policy.nodes else among
            row = cheapest(costs, among, cluster)
        return cluster.nodes[row]

    def _would_slow_others(self, pod: Pod, node: Node) -> bool:
        """A lowered request fits where the pod's use does not."""
        cluster = self.snapshot.cluster
        idle_cores = node.cpu - cluster.load[cluster.rows[node.name]]
        lowered = pod.is_batch and pod.resized_request is not None
        return lowered and node.state is NodeState.ON and bool(idle_cores < cluster.use(pod))

    @cached_property
    def _backed_off(self) -> Mask:
        return self.snapshot.members & ~self.snapshot.reachable()


def as_a_gang(outcome: Unplaced, pods: int) -> Unplaced:
    """Word one member's obstacle for all of them."""
    if pods < 2:
        return outcome
    return Unplaced(outcome.cause, Why.WHOLE_GANG(cause=outcome.reason, pods=pods))


def _hardest_first(pod: Pod) -> tuple[bool, float, float, float, str]:
    """The largest first, which packs best, but those that must be near another member last."""
    size = -sum(pod.extended.values()), -pod.cpu_request, -pod.memory_bytes
    return bool(pod.constraints.affinity), *size, pod.key


def _replacement(pod: Pod, now: float) -> Pod:
    """One that is Wattshed's to start is given its present request again before it is bound."""
    successor = pod.successor(now)
    if pod.control is Control.NONE:
        return successor
    return replace(successor, resized_request=pod.resized_request)
