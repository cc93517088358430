"""The only way to act: an action is proposed, the guard checks it, the Cluster shows its effect."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from policies.framework.disruption import Room
from policies.framework.guard import why_in_part, why_over_envelope, why_unsafe
from policies.model.actions import Action, Bind, Evict, Hold, PowerOff, PowerOn, Resize, SetCap
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.reasons import Reason
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger

# Actions that were decided together. They are carried out in order, and all or none.
Group = tuple[Action, ...]


class Transaction:
    """One cycle's decisions. Their effects stay in the Cluster as assumed state.

    Whoever carries them out puts the true pod or node back if one fails. Groups that were decided
    on a copy of the Cluster are proposed again to the live one before they are carried out.
    """

    def __init__(self, snapshot: Snapshot, keeps_envelope: bool = False) -> None:
        self.snapshot, self.keeps_envelope = snapshot, keeps_envelope
        self.groups: list[Group] = []
        self.refused: list[tuple[Action, Reason]] = []
        self.due: list[Pod] = []  # the waiting pods whose time has come
        self.kept_on: dict[str, Reason] = {}  # why each node is still on
        self.kept_off: dict[str, Reason] = {}  # why each needed node is still off
        # Other schedulers' pods for which only the envelope keeps a node from being woken.
        self.unpowered: set[str] = set()
        self.next_to_go: frozenset[str] = frozenset()  # nodes that other schedulers should avoid
        self.over_envelope: Reason | None = None  # what keeps the draw above the envelope
        self.error: Exception | None = None  # a step raised this, and the fallback took it over
        self._room = Room()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.snapshot)

    @property
    def actions(self) -> list[Action]:
        return [action for group in self.groups for action in group]

    @property
    def last_refusal(self) -> Reason:
        return self.refused[-1][1]

    def count_on(self, lifted: Mapping[str, float]) -> None:
        """Have the ledger count these pods at the cores that their lifts will let them use."""
        self.snapshot = replace(self.snapshot, lifted=lifted)
        self.ledger = Ledger(self.snapshot)

    def propose(self, *actions: Action) -> bool:
        """Accept all of these actions as one group, or none of them."""
        if reason := why_in_part(actions, self.snapshot):
            self.refused.append((actions[0], reason))
            return False
        with self.snapshot.cluster.what_if() as keep:
            for action in actions:
                if reason := self._refusal(action):
                    self.refused.append((action, reason))
                    return False
                self._assume(action)
            keep()
        self.groups.append(actions)
        return True

    @contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """Take back the proposals made inside, unless the function that this yields is called."""
        before, kept = len(self.groups), False
        with self.snapshot.cluster.what_if() as keep_effects:

            def keep() -> None:
                nonlocal kept
                kept = True
                keep_effects()

            try:
                yield keep
            finally:
                if not kept:
                    del self.groups[before:]

    @contextmanager
    def atomic(self) -> Iterator[Callable[[], None]]:
        """A `trial` whose proposals, if they are kept, make one group."""
        before = len(self.groups)
        with self.trial() as keep:
            yield keep
        if joined := tuple(action for group in self.groups[before:] for action in group):
            self.groups[before:] = [joined]

    def _refusal(self, action: Action) -> Reason | None:
        reason = why_unsafe(action, self.snapshot, self._room)
        if reason is None and self.keeps_envelope:
            return why_over_envelope(action, self.ledger)
        return reason

    def _assume(self, action: Action) -> None:
        cluster, now = self.snapshot.cluster, self.snapshot.now
        match action:
            case Bind():
                cluster.put_pod(cluster.pods[action.pod].bound(action.node, now))
            case Hold():
                cluster.put_pod(replace(cluster.pods[action.pod], hold=action))
            case Resize():
                pod = cluster.pods[action.pod]
                cluster.put_pod(pod.resized(action.cpu_request, action.cpu_limit, now))
            case Evict():
                pod = cluster.pods[action.pod]
                cluster.put_pod(replace(pod, terminating=True))
                for budget in pod.budgets:
                    cluster.spend_disruption(budget)
            case PowerOn():
                node = cluster.node(action.node)
                state = NodeState.ON if node.state is NodeState.DRAINING else NodeState.BOOTING
                cluster.put_node(replace(node, state=state, state_since=now))
            case SetCap():
                node = cluster.node(action.node)
                cap = node.cap and node.cap.asked(action.watts, action.reason, now)
                cluster.put_node(replace(node, cap=cap))
            case PowerOff():
                node = cluster.node(action.node)
                cluster.put_node(replace(node, state=NodeState.DRAINING, state_since=now))
                self._room.take(self.snapshot, node.name)
