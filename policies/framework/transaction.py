"""The only way for a policy to act: it proposes, the guard checks, the Cluster shows the effect."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from policies.framework.guard import refusal
from policies.model.actions import Action, Bind, Evict, Hold, PowerOff, PowerOn, Resize
from policies.model.node import NodeState
from policies.model.snapshot import Snapshot


@dataclass
class Transaction:
    """One cycle's decisions. Their effects stay in the Cluster as assumed state.

    Whoever carries them out puts the true pod or node back if one fails. Decisions made on a
    copy of the Cluster are proposed again to the live one before they are carried out.
    """

    snapshot: Snapshot
    actions: list[Action] = field(default_factory=list)
    refused: list[tuple[Action, str]] = field(default_factory=list)
    kept_on: dict[str, str] = field(default_factory=dict)  # why each node is still on
    at_risk: dict[str, str] = field(default_factory=dict)  # why a pod will miss its due date
    over_envelope: str | None = None  # what keeps the draw above the envelope
    error: Exception | None = None  # the policy raised this; `actions` are the fallback's

    def propose(self, action: Action) -> bool:
        if reason := refusal(action, self.snapshot):
            self.refused.append((action, reason))
            return False
        self._assume(action)
        self.actions.append(action)
        return True

    @contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """Take back the proposals made inside, unless the function that this yields is called."""
        keep_from = len(self.actions)
        with self.snapshot.cluster.what_if() as keep_effects:

            def keep() -> None:
                nonlocal keep_from
                keep_from = -1
                keep_effects()

            try:
                yield keep
            finally:
                if keep_from >= 0:
                    del self.actions[keep_from:]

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
            case PowerOff():
                node = cluster.node(action.node)
                cluster.put_node(replace(node, state=NodeState.DRAINING, state_since=now))
