"""Carries out a policy's wishes for nodes: check, then commit, or say why the node stays on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from policies.estimate.slack import boot_seconds
from policies.framework.transaction import Transaction
from policies.model.actions import Evict, PowerOff, PowerOn
from policies.model.arrays import Mask
from policies.model.node import Node, NodeState
from policies.model.reasons import Reason, Why
from policies.nodes.next_to_go import NextToGo
from policies.nodes.waking import expecting
from policies.policy import Drain, Keep, Move, Policy, Wake
from policies.power.curves import watts_per_core, watts_when_on
from policies.resize.sizes import pause
from policies.scheduling.scores import cheapest

# Finding out whether a node's pods fit elsewhere is dear, so a refusal stands for a while.
RETRY_STEPS = 5
# A stand-in is worth a power cycle if it idles on under this share of the other node's watts.
STAND_IN_SHARE = 0.7


@dataclass
class Consolidator:
    _refused: dict[str, tuple[float, Reason]] = field(default_factory=dict)  # until when, and why
    _next_to_go: NextToGo = field(default_factory=NextToGo)

    def follow_wanted_nodes(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        self._refused = {
            name: kept for name, kept in self._refused.items() if snapshot.now < kept[0]
        }
        transaction.kept_on |= {name: reason for name, (_, reason) in self._refused.items()}
        drainer, ripe, unripe = _Drainer(transaction, policy, self._next_to_go), [], []
        for wanted in policy.nodes:
            for wish in wanted(policy, snapshot):
                match wish:
                    case Wake():
                        transaction.propose(PowerOn(wish.node, wish.reason))
                    case Keep():
                        transaction.kept_on[wish.node] = wish.reason
                        if wish.reason.why is Why.IDLE_TOO_BRIEFLY:
                            unripe.append(wish.node)
                    case Drain() | Move():
                        ripe.append(wish.node)
                        self._empty(drainer, wish)
        self._next_to_go.update(snapshot, ripe + unripe)
        transaction.next_to_go = self._next_to_go.marked

    def _empty(self, drainer: "_Drainer", wish: Drain | Move) -> None:
        transaction, snapshot = drainer.transaction, drainer.transaction.snapshot
        has_pods = not snapshot.empty()[snapshot.cluster.rows[wish.node]]
        if has_pods and wish.node in self._refused and isinstance(wish, Drain):
            return
        refusal = drainer.drain(wish) if isinstance(wish, Drain) else drainer.move(wish)
        if refusal is None:
            transaction.kept_on.pop(wish.node, None)
            self._refused.pop(wish.node, None)
            return
        transaction.kept_on[wish.node] = refusal
        if has_pods:
            self._refused[wish.node] = snapshot.now + RETRY_STEPS * snapshot.step_seconds, refusal


@dataclass
class _Drainer:
    """For one cycle. Each method returns why it was refused."""

    transaction: Transaction
    policy: Policy
    next_to_go: NextToGo

    def move(self, wish: Move) -> Reason | None:
        moved = self.transaction.propose(*(Evict(key, wish.reason) for key in wish.pods))
        return None if moved else self.transaction.last_refusal

    def drain(self, wish: Drain) -> Reason | None:
        transaction, snapshot = self.transaction, self.transaction.snapshot
        row, spare = snapshot.cluster.rows[wish.node], snapshot.envelope.node_power.spare
        spares = snapshot.usable() & snapshot.empty()
        if self._about_to_get_pods[row]:
            return Why.POD_ABOUT_TO_START()
        start_up = snapshot.cluster.nodes[row].start_up
        if start_up and snapshot.now < start_up.kept_until:
            return start_up.why_kept(snapshot.now)
        if self.next_to_go.must_wait(wish.node) and not spares[row]:
            return Why.TAKES_REPLACEMENTS()
        if spares[row] and np.count_nonzero(spares) <= spare:
            return Why.SPARE(spare=spare)
        pauses = pause(wish.pauses, snapshot.cluster, Why.NODE_GOES_OFF(node=wish.node))
        if transaction.propose(*pauses, PowerOff(wish.node, wish.reason)):
            return None
        refusal = transaction.last_refusal
        if (
            refusal.why is Why.MIN_ON
            and spares[row]
            and snapshot.cluster.nodes[row].profile.devices
        ):
            self._wake_stand_in(row)
        return refusal

    @cached_property
    def _about_to_get_pods(self) -> Mask:
        return _about_to_get_pods(self.transaction, self.policy)

    def _wake_stand_in(self, row: int) -> None:
        """Let a cheaper node make up `nodePower.minOn` in place of one with idle GPUs."""
        snapshot = self.transaction.snapshot
        cluster = snapshot.cluster
        idle, hunger = watts_when_on(cluster, np.zeros(len(cluster.nodes))), watts_per_core(cluster)
        # It must be the less hungry too, or it would be the one that goes off again.
        among = snapshot.usable(NodeState.OFF) & (hunger < hunger[row])
        among &= idle < STAND_IN_SHARE * idle[row]
        if among.any() and not snapshot.usable(NodeState.BOOTING).any():
            node = cluster.nodes[cheapest(idle, among, cluster)]
            self.transaction.propose(
                PowerOn(node.name, Why.STANDS_IN(node=cluster.nodes[row].name))
            )


def stop_empty_nodes(
    transaction: Transaction, policy: Policy, excess_watts: float, among: Callable[[Node], bool]
) -> None:
    """Over the envelope, power off empty nodes at once: hungriest first, needed ones last."""
    snapshot = transaction.snapshot
    if excess_watts <= 0 or not (empty := snapshot.usable() & snapshot.empty()).any():
        return
    drawn, rows = transaction.ledger.modelled_by_node, snapshot.cluster.rows
    if not (nodes := list(filter(among, snapshot.nodes(empty)))):
        return
    spared = _about_to_get_pods(transaction, policy)
    nodes = [node for node in nodes if not spared[rows[node.name]]]
    saves = {node.name: drawn[rows[node.name]] - node.profile.off_watts for node in nodes}
    needed = {node.name for node in nodes if node.needed}
    for name in sorted(saves, key=lambda name: (name in needed, -saves[name])):
        if excess_watts <= 0 or saves[name] <= 0:
            continue
        if transaction.propose(PowerOff(name, Why.EMPTY_AND_OVER())):
            excess_watts -= saves[name] * snapshot.envelope.pue
        else:
            transaction.kept_on[name] = transaction.last_refusal


def _about_to_get_pods(transaction: Transaction, policy: Policy) -> Mask:
    """A node that would have to boot again before it had even stopped is better left on."""
    snapshot = transaction.snapshot
    before = snapshot.cluster.workloads.copy()
    with expecting(transaction, policy, 2 * boot_seconds(snapshot)):
        return snapshot.cluster.workloads > before
