"""Nodes' labels and taints as arrays. Each answer is worked out once and must not be changed."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from policies.model.arrays import Floats, Ints, Mask
from policies.model.constraints import NODE_NAME, NodeTerms, Selector, Taint, Toleration
from policies.model.node import Node

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# Pods may ask about ever new labels, so past this many answers of a kind all are dropped.
REMEMBERED = 1024
NO_LABEL = 0


class Domains(NamedTuple):
    """Nodes grouped by the value of one label."""

    of_node: Ints  # NO_LABEL for a node that lacks it
    values: tuple[str | None, ...]  # by domain
    labelled: Mask

    def totals(self, by_node: Floats) -> Floats:
        """Sums by domain. Nodes without the label are near nothing, so theirs is zero."""
        totals = np.bincount(self.of_node, by_node, len(self.values)).astype(float, copy=False)
        totals[NO_LABEL] = 0.0
        return totals

    def nearby(self, by_node: Floats) -> Floats:
        """For each node, the sum over its domain."""
        return self.totals(by_node)[self.of_node]


class Untolerated(NamedTuple):
    barred: Mask
    discouraging: Floats  # how many PreferNoSchedule taints


class NodeIndex:
    """Valid until a node is added or removed, or its labels change."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._domains: dict[str, Domains] = {}
        self._matching: dict[NodeTerms, Mask] = {}
        self._untolerated: dict[tuple[Toleration, ...], Untolerated | None] = {}
        self._tainted: dict[Taint, Ints] | None = None

    def forget_taints(self) -> None:
        self._untolerated.clear()
        self._tainted = None

    def domains(self, key: str) -> Domains:
        return _remembered(self._domains, key, self._find_domains)

    def matching(self, terms: NodeTerms) -> Mask:
        return _remembered(self._matching, terms, self._find_matching)

    def untolerated(self, tolerations: tuple[Toleration, ...]) -> Untolerated | None:
        """None if they tolerate every taint there is."""
        return _remembered(self._untolerated, tolerations, self._find_untolerated)

    def _find_domains(self, key: str) -> Domains:
        codes: dict[str | None, int] = {None: NO_LABEL}
        values = (node.name if key == NODE_NAME else node.labels.get(key) for node in self._nodes)
        of_node = np.array([codes.setdefault(value, len(codes)) for value in values], dtype=np.intp)
        return Domains(of_node, tuple(codes), of_node != NO_LABEL)

    def _find_matching(self, terms: NodeTerms) -> Mask:
        matching = np.zeros(len(self._nodes), dtype=bool)
        for term in terms:
            matching |= self._selected(term)
        return matching

    def _selected(self, selector: Selector) -> Mask:
        selected = np.ones(len(self._nodes), dtype=bool)
        for requirement in selector.requirements:
            domains = self.domains(requirement.key)
            selected &= np.array(list(map(requirement.accepts, domains.values)))[domains.of_node]
        return selected

    def _rows_by_taint(self) -> dict[Taint, Ints]:
        if self._tainted is None:
            rows: dict[Taint, list[int]] = {}
            for row, node in enumerate(self._nodes):
                for taint in node.taints:
                    rows.setdefault(taint, []).append(row)
            self._tainted = {taint: np.array(same) for taint, same in rows.items()}
        return self._tainted

    def _find_untolerated(self, tolerations: tuple[Toleration, ...]) -> Untolerated | None:
        found = Untolerated(np.zeros(len(self._nodes), dtype=bool), np.zeros(len(self._nodes)))
        for taint, rows in self._rows_by_taint().items():
            if any(toleration.tolerates(taint) for toleration in tolerations):
                continue
            if taint.effect == "PreferNoSchedule":
                found.discouraging[rows] += 1
            else:
                found.barred[rows] = True
        return found if found.barred.any() or found.discouraging.any() else None


def _remembered(answers: dict[K, V], question: K, find: Callable[[K], V]) -> V:
    try:
        return answers[question]
    except KeyError:
        if len(answers) >= REMEMBERED:
            answers.clear()
        answer = answers[question] = find(question)
        return answer
