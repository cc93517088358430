"""Limits on the parts of an object whose cost is paid again in every scheduling cycle.

Kubernetes bounds only an object's size, which leaves room for thousands of affinity terms. A part
that is over a limit is left out whole, so its cost falls on that object alone. Whatever has no
limit here, such as labels and containers, costs time linear in its size.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from controller.cache.selectors import PREFERRED, REQUIRED, label_selector, pod_affinity_terms
from controller.kube.resources import Raw
from policies.model.constraints import Selector

# Each new selector of pods is counted over every pod, so these are the tightest.
MAX_POD_TERMS = 32
MAX_POD_EXPRESSIONS, MAX_POD_VALUES = 128, 1024
# Enough to name 256 nodes with a term each, or 10,000 in one list.
MAX_NODE_EXPRESSIONS, MAX_NODE_VALUES = 256, 10_000
MAX_TOLERATIONS = 256
MAX_HOST_PORTS = 2048  # a media server may list a range, port by port
MAX_VOLUMES = 256  # that a node must attach; those made from a ConfigMap or Secret are free
MAX_RESOURCE_NAMES = 64
# Each is matched against every node whenever one changes its labels or taints.
MAX_DAEMON_SETS = 256

_FIELDS = ("affinity", "topologySpreadConstraints", "nodeSelector", "tolerations", "volumes")
_DISKS = ("iscsi", "gcePersistentDisk", "awsElasticBlockStore")


class Size(NamedTuple):
    what: str
    amount: int
    limit: int


def excess(sizes: Iterable[Size]) -> str | None:
    """Describe the first size that is over its limit."""
    for what, amount, limit in sizes:
        if amount > limit:
            return f"it has {amount:,} {what}, and Wattshed reads at most {limit:,}"
    return None


def trimmed(spec: Raw) -> tuple[Raw, str | None]:
    """Return a pod's spec without the fields that are over a limit, and why any were left out."""
    first = None
    for field in _FIELDS:
        if spec.get(field) and (over := excess(_sizes(field, spec[field]))):
            spec, first = {**spec, field: None}, first or over
    return spec, first


def selector_excess(selector: Raw | None) -> str | None:
    return excess(_selector_sizes("in its selector", [selector or {}]))


def bounded_selector(selector: Raw | None) -> Selector:
    """Parse a tenant's label selector. One that is over a limit selects everything."""
    return Selector() if selector_excess(selector) else label_selector(selector)


def _sizes(field: str, value: Raw | list[Raw]) -> Iterator[Size]:
    match field, value:
        case "affinity", dict():
            yield from _pod_term_sizes("pod affinity terms", list(pod_affinity_terms(value)))
            yield from _node_affinity_sizes(value.get("nodeAffinity") or {})
        case "topologySpreadConstraints", list():
            yield from _pod_term_sizes("topology spread constraints", value)
        case "nodeSelector", _:
            yield Size("labels in its node selector", len(value), MAX_NODE_EXPRESSIONS)
        case "tolerations", _:
            yield Size("tolerations", len(value), MAX_TOLERATIONS)
        case "volumes", list():
            yield Size("volumes to attach", sum(map(_attachments, value)), MAX_VOLUMES)


def _pod_term_sizes(what: str, terms: Sequence[Raw]) -> Iterator[Size]:
    yield Size(what, len(terms), MAX_POD_TERMS)
    selectors = [
        term.get(field) or {} for term in terms for field in ("labelSelector", "namespaceSelector")
    ]
    yield from _selector_sizes(f"in its {what}", selectors)
    for field, limit in (("matchLabelKeys", MAX_POD_EXPRESSIONS), ("namespaces", MAX_POD_VALUES)):
        yield Size(f"{field} in its {what}", _listed(terms, field), limit)


def _selector_sizes(where: str, selectors: Sequence[Raw]) -> Iterator[Size]:
    expressions = _listed(selectors, "matchLabels") + _listed(selectors, "matchExpressions")
    yield Size(f"label expressions {where}", expressions, MAX_POD_EXPRESSIONS)
    yield Size(f"label values {where}", _values(selectors), MAX_POD_VALUES)


def _node_affinity_sizes(affinity: Raw) -> Iterator[Size]:
    terms = [
        *((affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()),
        *(each["preference"] for each in affinity.get(PREFERRED) or ()),
    ]
    expressions = _listed(terms, "matchExpressions") + _listed(terms, "matchFields")
    yield Size("node affinity terms", len(terms), MAX_NODE_EXPRESSIONS)
    yield Size("expressions in its node affinity", expressions, MAX_NODE_EXPRESSIONS)
    yield Size("values in its node affinity", _values(terms), MAX_NODE_VALUES)


def _values(selectors: Sequence[Raw]) -> int:
    return sum(_listed(each.get("matchExpressions") or (), "values") for each in selectors)


def _listed(holders: Iterable[Raw], field: str) -> int:
    return sum(len(each.get(field) or ()) for each in holders)


def _attachments(volume: Raw) -> int:
    """An inline Ceph image is checked against other pods' once for each of its monitors."""
    if "rbd" in volume:
        return len(volume["rbd"]["monitors"])
    return any(source in volume for source in ("persistentVolumeClaim", "ephemeral", *_DISKS))
