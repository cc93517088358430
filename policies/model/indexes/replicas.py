"""How many replicas each service has in service, and how many it should have."""

import copy
from typing import NamedTuple, Self

from policies.model.pod import Pod, Workload


class Health(NamedTuple):
    serving: int
    leaving: int
    wanted: int


class Replicas:
    def __init__(self) -> None:
        # Where it is known. A Cluster cannot count a replacement that has yet to be made.
        self.wanted: dict[Workload, int] = {}
        self._counts: dict[tuple[Workload, str], int] = {}

    def count(self, pod: Pod, step: int) -> None:
        if workload := pod.replica_of:
            serving = pod.ready and pod.node is not None
            key = workload, "leaving" if pod.terminating else "serving" if serving else "starting"
            if total := self._counts.pop(key, 0) + step:
                self._counts[key] = total

    def of(self, workload: Workload) -> Health:
        serving, starting, leaving = (
            self._counts.get((workload, state), 0) for state in ("serving", "starting", "leaving")
        )
        return Health(serving, leaving, self.wanted.get(workload, serving + starting + leaving))

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.wanted, twin._counts = self.wanted.copy(), self._counts.copy()
        return twin
