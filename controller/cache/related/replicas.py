"""How many replicas each workload should have, which shows whether one is still missing.

A Deployment or a StatefulSet says so itself. Any other owner is taken to want as many as it has
lately had, since some make a replacement only a while after the old pod has gone.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from controller.kube.resources import Raw
from policies.model.pod import Workload

DECLARING_KINDS = ("Deployment", "StatefulSet")
# After this long without a replacement, such an owner has been scaled down.
LINGER_SECONDS = 120.0


class Replica(NamedTuple):
    workload: Workload
    terminating: bool


class WantedReplicas:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.wanted: dict[Workload, int] = {}
        self._clock = clock
        self._declared: dict[tuple[str, Workload], int] = {}  # by kind
        self._pods: Counter[Replica] = Counter()
        self._peaks: dict[Workload, tuple[int, float]] = {}  # and when it last lost a pod

    def declare(self, kind: str, key: str, raw: Raw | None) -> None:
        namespace, _, name = key.partition("/")
        workload = Workload(namespace, name)
        self._declared.pop((kind, workload), None)
        if raw is not None:
            self._declared[kind, workload] = raw["spec"].get("replicas", 1)
        self._settle(workload)

    def exchange(self, old: Replica | None, new: Replica | None) -> None:
        """Take in a change of one pod."""
        if old == new:
            return
        if old is not None:
            self._peaks[old.workload] = self.wanted.get(old.workload, 0), self._clock()
            self._pods[old] -= 1
            if not self._pods[old]:
                del self._pods[old]
        if new is not None:
            self._pods[new] += 1
        for workload in {each.workload for each in (old, new) if each}:
            self._settle(workload)

    def expire(self, now: float) -> None:
        for workload, (_, since) in list(self._peaks.items()):
            if abs(now - since) >= LINGER_SECONDS and not self._pods[Replica(workload, True)]:
                del self._peaks[workload]
                self._settle(workload)

    def _settle(self, workload: Workload) -> None:
        declared = [self._declared.get((kind, workload)) for kind in DECLARING_KINDS]
        staying, leaving = (self._pods[Replica(workload, state)] for state in (False, True))
        if any(each is not None for each in declared):
            # While it is scaled down or surges, it has pods that its controller is about to delete.
            wanted = max(sum(filter(None, declared)), staying)
        else:
            wanted = max(self._peaks.get(workload, (staying + leaving, 0.0))[0], staying)
        if wanted:
            self.wanted[workload] = wanted
        else:
            self.wanted.pop(workload, None)
