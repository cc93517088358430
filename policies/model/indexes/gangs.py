"""The members of each gang."""

from collections.abc import Iterable
from typing import Self

from policies.model.pod import Pod
from policies.model.workloads import GangState


class Gangs:
    def __init__(self) -> None:
        self._members: dict[str, dict[str, Pod]] = {}

    def __bool__(self) -> bool:
        return bool(self._members)

    def count(self, name: str, pod: Pod, step: int) -> None:
        members = self._members.setdefault(name, {})
        if step > 0:
            members[pod.key] = pod
            return
        del members[pod.key]
        if not members:
            del self._members[name]

    def keys(self, name: str) -> Iterable[str]:
        return self._members.get(name, {}).keys()

    def of(self, pod: Pod) -> GangState:
        """The state of the gang that a pod belongs to."""
        assert pod.gang is not None
        members = self._members.get(pod.gang.name, {}).values()
        marks = {pod.gang, *(each.gang for each in members if each.gang)}
        return GangState(
            waiting=[each for each in members if each.node is None and not each.terminating],
            running=[each for each in members if each.node is not None and not each.terminating],
            leaving=[each for each in members if each.terminating],
            size=max(each.size for each in marks),
            counted=all(each.counted for each in marks),
            elastic=all(each.elastic for each in marks),
        )

    def waiting(self, pod: Pod) -> list[Pod]:
        """The pods that start together with a pending one, itself included."""
        return self.of(pod).waiting if pod.gang else [pod]

    def running(self, pod: Pod) -> list[Pod]:
        """The pods that stop together with a running one, itself included."""
        return self.of(pod).running if pod.gang else [pod]

    def copy(self) -> Self:
        twin = type(self)()
        twin._members = {name: members.copy() for name, members in self._members.items()}
        return twin
