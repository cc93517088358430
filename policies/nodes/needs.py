"""Wakes the nodes that are needed for something other than pods, such as a DaemonSet's rollout.

`Node.needed` says why. The guard keeps such a node on, and holds its wake-up to the envelope and
the boot budget like any other.
"""

from policies.framework.transaction import Transaction
from policies.model.actions import PowerOff, PowerOn
from policies.model.node import Node, NodeState
from policies.model.reasons import Why
from policies.policy import Policy

PATCHING = (Why.WAKE_ASKED, Why.HOLDS_REBOOT_LOCK, Why.BEING_UPGRADED)


def wake_needed(transaction: Transaction, policy: Policy) -> None:
    """Wake needed nodes, those that have been off the longest first, or say why one stays off."""
    snapshot = transaction.snapshot
    in_state = snapshot.cluster.in_state
    down = snapshot.members & (in_state[NodeState.OFF] | in_state[NodeState.DRAINING])
    needed = [node for node in snapshot.nodes(down) if node.needed]
    short_of_power = None
    for node in sorted(needed, key=lambda node: node.state_since):
        if node.state is NodeState.DRAINING and _is_over_envelope(transaction):
            continue
        if transaction.propose(PowerOn(node.name, Why.ABOUT(subject="it", cause=node.needed))):
            continue
        obstacle = transaction.last_refusal
        if obstacle.why is Why.NO_HEADROOM:
            obstacle, short_of_power = Why.NO_POWER_TO_WAKE(), short_of_power or node
        transaction.kept_off[node.name] = Why.NEEDED_BUT(need=node.needed, cause=obstacle)
    if short_of_power and policy.nodes:
        _make_way(transaction, short_of_power)


def is_being_patched(node: Node) -> bool:
    """Whether someone may be at work on it even if it is empty."""
    return node.needed is not None and node.needed.why in PATCHING


def _is_over_envelope(transaction: Transaction) -> bool:
    return transaction.keeps_envelope and transaction.ledger.headroom_watts < 0


def _make_way(transaction: Transaction, waiting: Node) -> None:
    """Power off one empty node without waiting for `nodePower.idleAfter`, so that nodes take turns.

    A node that is already on its way off may free enough, so it is waited for.
    """
    snapshot = transaction.snapshot
    empty = snapshot.empty()
    leaving = snapshot.usable(NodeState.DRAINING) | snapshot.usable(NodeState.STOPPING)
    spares = snapshot.nodes(snapshot.usable() & empty)
    if (leaving & empty).any() or len(spares) <= snapshot.envelope.node_power.spare:
        return
    # One that has only just come on may have been woken for a pod that is about to be bound.
    rested = [
        node for node in spares if snapshot.now - node.state_since >= node.profile.boot_seconds
    ]
    for node in sorted(rested, key=lambda node: node.state_since):
        if transaction.propose(PowerOff(node.name, Why.MAKES_WAY(node=waiting.name))):
            return
