"""A scratch copy of the ledger, for trying out changes in CPU use one pod at a time.

Pods give way before nodes are capped, and get their CPU back after. So `watts` is the draw as it
would be without the caps that power could lift, until `count_caps` is called.
"""

from policies.model.pod import Pod
from policies.power.ledger import Ledger


class Tally:
    def __init__(self, ledger: Ledger, watts: float) -> None:
        self.watts = watts
        self._ledger, self._cluster = ledger, ledger.snapshot.cluster
        self._load: list[float] = ledger.node_load.tolist()
        self._changed: dict[str, float] = {}  # cores, by pod
        self._added: dict[str, float] = {}  # watts, by node
        self._caps: dict[str, float] = {}  # those that count, by node

    def use(self, pod: Pod) -> float:
        """Its cores, with the changes made here."""
        use = self._cluster.use(pod) + self._cluster.unconfirmed_use(pod)
        return use + self._changed.get(pod.key, 0.0)

    def cost(self, pod: Pod, cores: float) -> float:
        """The watts that `cores` more would add on the pod's node; negative for fewer."""
        row = self._cluster.rows[pod.node or ""]
        return self._ledger.watts_between(row, self._load[row], cores)

    def change(self, pod: Pod, cores: float) -> None:
        self._add(pod.node or "", self.cost(pod, cores))
        self._load[self._cluster.rows[pod.node or ""]] += cores
        self._changed[pod.key] = self._changed.get(pod.key, 0.0) + cores

    def stop(self, pod: Pod) -> None:
        """Take off all of its cores, and what its GPUs and the like draw above idle."""
        self.change(pod, -self.use(pod))
        self._add(pod.node or "", -self.device_watts(pod))

    def count_caps(self, coming: bool = True) -> "Tally":
        """Take off what the site's caps withhold, with or without those not yet confirmed."""
        for name, node in self._cluster.capped.items():
            ours = node.envelope == self._ledger.snapshot.envelope.name
            if node.cap and ours and name not in self._caps:
                self.cap(name, node.cap.expected_watts if coming else node.cap.counted_watts)
        return self

    def cap(self, node: str, watts: float) -> None:
        self.watts += self._withheld(node)
        self._caps[node] = watts
        self.watts -= self._withheld(node)

    def device_watts(self, pod: Pod) -> float:
        node = self._cluster.node(pod.node or "")
        watts = 0.0 if node.is_down else node.profile.device_watts(pod.extended)
        return watts * self._ledger.snapshot.envelope.pue

    def cores_within(self, pod: Pod, low: float, high: float, watts: float) -> float:
        """The greatest change, from `low` to `high` cores, that leaves the site within `watts`."""
        if self.watts + self.cost(pod, high) <= watts:
            return high
        for _ in range(16):
            middle = (low + high) / 2
            if self.watts + self.cost(pod, middle) <= watts:
                low = middle
            else:
                high = middle
        return low

    def _add(self, node: str, watts: float) -> None:
        self.watts += self._withheld(node) + watts
        self._added[node] = self._added.get(node, 0.0) + watts
        self.watts -= self._withheld(node)

    def _withheld(self, node: str) -> float:
        if node not in self._caps:
            return 0.0
        added = self._added.get(node, 0.0)
        return self._ledger.withheld_on(self._cluster.node(node), self._caps[node], added)
