"""Sparse counts by node, filed so that a pod finds the few that concern it."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, Self, TypeVar

from policies.model.constraints import PodSelector
from policies.model.pod import Pod

K = TypeVar("K", bound=Hashable)

ByNode = Mapping[str, int]
Label = tuple[str, str]


def add(counts: dict[str, int], node: str, step: int) -> int:
    total = counts.get(node, 0) + step
    if total:
        counts[node] = total
    else:
        del counts[node]
    return total


class Tallies(Generic[K]):
    """How many of each thing are on each node. Zeros are not kept."""

    def __init__(self) -> None:
        self.by_thing: dict[K, dict[str, int]] = {}

    def __getitem__(self, thing: K) -> ByNode:
        return self.by_thing.get(thing, {})

    def add(self, thing: K, node: str, step: int) -> int:
        counts = self.by_thing.setdefault(thing, {})
        total = add(counts, node, step)
        if not counts:
            del self.by_thing[thing]
        return total

    def copy(self) -> Self:
        twin = type(self)()
        twin.by_thing = {thing: counts.copy() for thing, counts in self.by_thing.items()}
        return twin


class BySelector(Generic[K]):
    """Things that each select pods, filed under a label that every pod they select must have."""

    def __init__(self) -> None:
        self._filed: dict[Label | None, dict[K, PodSelector]] = {}
        self._places: dict[K, list[Label | None]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, thing: K) -> bool:
        return thing in self._places

    def add(self, thing: K, selector: PodSelector) -> None:
        choices: list[list[Label | None]] = [
            [(each.key, value) for value in each.values]
            for each in selector.labels.requirements
            if each.operator == "In"
        ]
        places = self._places[thing] = min(choices, key=self._crowding, default=[None])
        for place in places:
            self._filed.setdefault(place, {})[thing] = selector

    def remove(self, thing: K) -> None:
        for place in self._places.pop(thing):
            del self._filed[place][thing]
            if not self._filed[place]:
                del self._filed[place]

    def selecting(self, pod: Pod) -> Iterator[K]:
        for place in (None, *pod.labels.items()):
            if place in self._filed:
                for thing, selector in self._filed[place].items():
                    if selector.matches(pod.namespace, pod.labels):
                        yield thing

    def copy(self) -> Self:
        twin = type(self)()
        twin._filed = {place: things.copy() for place, things in self._filed.items()}
        twin._places = self._places.copy()
        return twin

    def _crowding(self, places: list[Label | None]) -> int:
        return sum(len(self._filed.get(place, ())) for place in places)
