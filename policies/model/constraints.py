"""Kubernetes' placement rules as plain values.

The parts are named tuples because the indexes hash them for every question.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

# Stands for a node's name among its labels. No real label can be spelt like this.
NODE_NAME = "metadata:name"
# With a CSI driver's name, the extended resource of a Node that holds its attach limit.
ATTACH_LIMIT = "attachable-volumes-csi-"

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(NamedTuple):
    key: str = ""  # empty: any key
    value: str | None = None  # None: any value
    effect: str = ""  # empty: any effect

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


class Requirement(NamedTuple):
    key: str
    operator: str  # In, NotIn, Exists, DoesNotExist, Gt or Lt
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value passes. None stands for a label that is absent."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        bound = next(iter(self.values), "")
        if value is None or not _INTEGER.fullmatch(value) or not _INTEGER.fullmatch(bound):
            return False
        return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)


class Selector(NamedTuple):
    """Labels match if they meet every requirement."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.accepts(labels.get(each.key)) for each in self.requirements)


NOTHING = Selector((Requirement("", "In"),))

# A node matches if any one of the selectors does.
NodeTerms = tuple[Selector, ...]


class PodSelector(NamedTuple):
    labels: Selector
    namespaces: frozenset[str] | None = None  # None: every namespace

    def matches(self, namespace: str, labels: Mapping[str, str]) -> bool:
        in_scope = self.namespaces is None or namespace in self.namespaces
        return in_scope and self.labels.matches(labels)


class PodTerm(NamedTuple):
    """Some pods, and the node label whose value says what counts as near them."""

    pods: PodSelector
    topology_key: str
    weight: int = 0  # of a preference; below zero, it is for keeping away


class Spread(NamedTuple):
    pods: PodSelector
    topology_key: str
    max_skew: int = 1
    min_domains: int = 1
    honours_node_affinity: bool = True
    honours_taints: bool = False


class HostPort(NamedTuple):
    port: int
    protocol: str = "TCP"
    address: str = ""  # empty: every address


class Volume(NamedTuple):
    """A volume that counts against its driver's attach limit, once however many pods share it."""

    driver: str
    handle: str


@dataclass(frozen=True, slots=True)
class Constraints:
    """What a pod requires and prefers of its node, beyond room."""

    unsupported: str | None = None  # why Wattshed cannot bind it anywhere for now
    tolerations: tuple[Toleration, ...] = ()
    node_affinity: tuple[NodeTerms, ...] = ()  # each must hold; the node selector is one of them
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()

    volume_affinity: tuple[NodeTerms, ...] = ()  # each must hold
    volumes: tuple[Volume, ...] = ()
    sole_claims: tuple[str, ...] = ()  # claims that only one pod in the cluster may use
    sole_disks: tuple[tuple[str, bool], ...] = ()  # inline disks, and whether each is read-only

    preferred_nodes: tuple[tuple[Selector, int], ...] = ()  # each with its weight
    preferred_pods: tuple[PodTerm, ...] = ()
    preferred_spread: tuple[Spread, ...] = ()
    replicas: PodSelector | None = None  # its fellows, which should not all share one node

    @property
    def choosy(self) -> bool:
        """Whether a rule of its own can bar it from a node that has room and no taints."""
        about_nodes = self.unsupported or self.node_affinity or self.volume_affinity
        about_pods = self.affinity or self.anti_affinity or self.spread
        unshared = self.host_ports or self.volumes or self.sole_claims or self.sole_disks
        return bool(about_nodes or about_pods or unshared)


UNCONSTRAINED = Constraints()
