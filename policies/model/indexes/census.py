"""Where the bound pods that a selector matches are.

A selector is counted when it is first asked about and kept current from then on, so a cluster
whose pods ask nothing of each other pays nothing.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from policies.model.constraints import PodSelector
from policies.model.indexes.tallies import BySelector, add
from policies.model.pod import Pod

# Past these, every count, or the oldest index of a label, is dropped and made again when needed.
MAX_SELECTORS, MAX_LABEL_KEYS = 8192, 64
# Indexing a label walks every pod, so only this many of a selector's are tried.
KEYS_TRIED = 4


class Matches(NamedTuple):
    bound: dict[str, int]  # by node
    staying: dict[str, int]  # without those that are terminating


class Census:
    def __init__(self, pods: Mapping[str, Pod]) -> None:
        self._pods = pods
        self._forget()

    def matching(self, selector: PodSelector) -> Matches:
        matches = self._matches.get(selector)
        if matches is None:
            if len(self._matches) >= MAX_SELECTORS:
                self._forget()
            matches = self._matches[selector] = Matches({}, {})
            self._selectors.add(selector, selector)
            for pod in self._candidates(selector):
                if pod.node is not None and selector.matches(pod.namespace, pod.labels):
                    _tally(matches, pod, pod.node, 1)
        return matches

    def count(self, pod: Pod, node: str, step: int) -> None:
        if not self._matches:
            return
        for selector in self._selectors.selecting(pod):
            _tally(self._matches[selector], pod, node, step)
        for key, value in pod.labels.items():
            if (by_value := self._by_label.get(key)) is None:
                continue
            if step > 0:
                by_value.setdefault(value, set()).add(pod.key)
            else:
                by_value[value].remove(pod.key)
                if not by_value[value]:
                    del by_value[value]

    def _forget(self) -> None:
        self._matches: dict[PodSelector, Matches] = {}
        self._selectors: BySelector[PodSelector] = BySelector()
        self._by_label: dict[str, dict[str, set[str]]] = {}  # bound pods, by key and value

    def _candidates(self, selector: PodSelector) -> Iterable[Pod]:
        """The pods that pass the selector's narrowest requirement."""
        listing = [each for each in selector.labels.requirements if each.operator == "In"]
        choices = [
            [self._labelled(each.key).get(value, set()) for value in each.values]
            for each in listing[:KEYS_TRIED]
        ]
        if not choices:
            return self._pods.values()
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return (self._pods[key] for keys in fewest for key in keys)

    def _labelled(self, key: str) -> Mapping[str, set[str]]:
        if key not in self._by_label:
            if len(self._by_label) >= MAX_LABEL_KEYS:
                del self._by_label[next(iter(self._by_label))]
            by_value = self._by_label[key] = {}
            for pod in self._pods.values():
                if pod.node is not None and key in pod.labels:
                    by_value.setdefault(pod.labels[key], set()).add(pod.key)
        return self._by_label[key]


def _tally(matches: Matches, pod: Pod, node: str, step: int) -> None:
    add(matches.bound, node, step)
    if not pod.terminating:
        add(matches.staying, node, step)
