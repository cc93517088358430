"""Power that has been asked back, and is not yet confirmed to be free.

For a few seconds it counts as coming, or the same watts would be cut again each cycle. After that
it is overdue, and shedding moves on to another pod or lever.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from policies.model.node import Node, NodeState
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger
from policies.power.tally import Tally

# A kubelet confirms a resize in a second or two. This leaves time for a second try within ten.
CONFIRM_SECONDS = 5.0
# No job is paused on account of a pod that is stopping, for somewhat over the default grace period.
PATIENCE_SECONDS = 45.0
# A node that stops within this long is as good as off; a slower one is throttled around.
PROMPT_SECONDS = 10.0


@dataclass
class Releases:
    overdue: set[str] = field(default_factory=set)  # pod keys
    _since: dict[Hashable, float] = field(default_factory=dict)

    def follow(self, snapshot: Snapshot) -> None:
        """Note what is newly asked back, and what has become overdue."""
        now, pods = snapshot.now, snapshot.cluster.releasing.values()
        self._since = {_asked(pod): self._since.get(_asked(pod), now) for pod in pods}
        self.overdue = {
            pod.key for pod in pods if now - self._since[_asked(pod)] >= CONFIRM_SECONDS
        }

    def expected(self, ledger: Ledger, patient: bool = False) -> Tally:
        """The draw once all that is coming has come; if `patient`, with pods that stop slowly."""
        snapshot, cluster = ledger.snapshot, ledger.snapshot.cluster
        wanted = ledger.modelled_watts + ledger.withheld_watts
        tally = Tally(ledger, wanted + snapshot.meter_error_watts)
        stopping = cluster.in_state[NodeState.DRAINING] | cluster.in_state[NodeState.STOPPING]
        for node in snapshot.nodes(snapshot.members & stopping & snapshot.empty()):
            if _nearly_off(node, snapshot):
                saved = ledger.modelled_by_node[cluster.rows[node.name]] - node.profile.off_watts
                tally.watts -= float(saved) * snapshot.envelope.pue
        for pod in filter(snapshot.runs_here, cluster.releasing.values()):
            coming = pod.key not in self.overdue
            waited = snapshot.now - self._since.get(_asked(pod), snapshot.now)
            if pod.terminating and (coming or (patient and waited < PATIENCE_SECONDS)):
                tally.stop(pod)
            elif coming:
                tally.change(pod, -cluster.unconfirmed_use(pod))
        return tally


def _asked(pod: Pod) -> Hashable:
    """A second cut does not restart the clock of a first that was never confirmed."""
    return pod.key, pod.uid, pod.terminating


def _nearly_off(node: Node, snapshot: Snapshot) -> bool:
    prompt = max(PROMPT_SECONDS, snapshot.step_seconds)
    return snapshot.now - node.state_since <= prompt and node.profile.shutdown_seconds <= prompt
