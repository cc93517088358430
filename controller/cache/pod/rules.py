"""The placement rules in a pod's spec."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from controller.cache.pod.sharing import shared
from controller.cache.selectors import (
    PREFERRED,
    REQUIRED,
    having,
    label_selector,
    node_term,
    node_terms,
    pod_affinity_terms,
)
from controller.kube.resources import Raw
from policies.model.constraints import (
    NOTHING,
    Constraints,
    HostPort,
    NodeTerms,
    PodSelector,
    PodTerm,
    Selector,
    Spread,
    Toleration,
)

_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
# The labels by which Deployments and StatefulSets tell one revision's pods from all others.
_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash")


@dataclass(frozen=True, slots=True)
class Rules:
    constraints: Constraints
    # The spec's affinity, kept only if its meaning depends on the labels of namespaces.
    open_affinity: Raw | None = None


def read_rules(spec: Raw, namespace: str, labels: Mapping[str, str]) -> Rules:
    fields = {name: spec[name] for name in _FIELDS if spec.get(name)}
    ports = [
        (port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", ""))
        for container in _lasting_containers(spec)
        for port in container.get("ports") or ()
        if port.get("hostPort")
    ]
    spread = fields.get("topologySpreadConstraints", ())
    keys = [*_REVISION_LABELS, *(key for each in spread for key in each.get("matchLabelKeys", ()))]
    relevant = {key: labels[key] for key in keys if key in labels}
    if not (relevant or spread or "affinity" in fields):
        namespace = ""  # nothing depends on it, so pods of every namespace share one value
    return _rules(fields, ports, namespace, relevant)


def with_namespaces(
    constraints: Constraints, affinity: Raw, namespace: str, known: Mapping[str, Mapping[str, str]]
) -> Constraints:
    """Set the rules about other pods, given the labels of every namespace."""
    near, far = affinity.get("podAffinity") or {}, affinity.get("podAntiAffinity") or {}
    return replace(
        constraints,
        affinity=tuple(_pod_term(term, namespace, known) for term in near.get(REQUIRED) or ()),
        anti_affinity=tuple(_pod_term(term, namespace, known) for term in far.get(REQUIRED) or ()),
        preferred_pods=tuple(
            _pod_term(each["podAffinityTerm"], namespace, known, sign * each["weight"])
            for sign, rules in ((1, near), (-1, far))
            for each in rules.get(PREFERRED) or ()
        ),
    )


def _lasting_containers(spec: Raw) -> Iterator[Raw]:
    yield from spec["containers"]
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            yield container


@shared
def _rules(
    fields: Raw, ports: list[tuple[int, str, str]], namespace: str, labels: Mapping[str, str]
) -> Rules:
    affinity = fields.get("affinity", {})
    spread = fields.get("topologySpreadConstraints", ())
    revision = {key: labels[key] for key in _REVISION_LABELS if key in labels}
    constraints = Constraints(
        tolerations=tuple(map(_toleration, fields.get("tolerations", ()))),
        node_affinity=tuple(_node_affinity(fields)),
        host_ports=tuple(
            HostPort(port, protocol, "" if address == "0.0.0.0" else address)
            for port, protocol, address in ports
        ),
        spread=_spreads(spread, "DoNotSchedule", namespace, labels),
        preferred_spread=_spreads(spread, "ScheduleAnyway", namespace, labels),
        preferred_nodes=tuple(
            (node_term(each["preference"]), each["weight"])
            for each in (affinity.get("nodeAffinity") or {}).get(PREFERRED) or ()
        ),
        replicas=PodSelector(having(revision), frozenset([namespace])) if revision else None,
    )
    selects_namespaces = any(term.get("namespaceSelector") for term in pod_affinity_terms(affinity))
    constraints = with_namespaces(constraints, affinity, namespace, {})
    return Rules(constraints, affinity if selects_namespaces else None)


def _toleration(raw: Raw) -> Toleration:
    value = None if raw.get("operator") == "Exists" else raw.get("value", "")
    return Toleration(raw.get("key", ""), value, raw.get("effect", ""))


def _node_affinity(fields: Raw) -> Iterator[NodeTerms]:
    if "nodeSelector" in fields:
        yield (having(fields["nodeSelector"]),)
    required = (fields.get("affinity", {}).get("nodeAffinity") or {}).get(REQUIRED)
    if required is not None:
        yield node_terms(required)


def _pod_term(
    raw: Raw, namespace: str, known: Mapping[str, Mapping[str, str]], weight: int = 0
) -> PodTerm:
    """The API server has already merged `matchLabelKeys` into such a term's selector."""
    named, selector = frozenset(raw.get("namespaces") or ()), raw.get("namespaceSelector")
    scope: frozenset[str] | None = None
    if selector is None:
        scope = named or frozenset([namespace])
    elif (wanted := label_selector(selector)).requirements:
        scope = named | {name for name, labels in known.items() if wanted.matches(labels)}
    pods = PodSelector(label_selector(raw.get("labelSelector")), scope)
    return PodTerm(pods, raw["topologyKey"], weight)


def _spreads(
    listed: list[Raw], otherwise: str, namespace: str, labels: Mapping[str, str]
) -> tuple[Spread, ...]:
    return tuple(
        Spread(
            PodSelector(_spread_selector(raw, labels), frozenset([namespace])),
            raw["topologyKey"],
            raw["maxSkew"],
            raw.get("minDomains") or 1,
            honours_node_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
            honours_taints=raw.get("nodeTaintsPolicy") == "Honor",
        )
        for raw in listed
        if raw["whenUnsatisfiable"] == otherwise
    )


def _spread_selector(raw: Raw, labels: Mapping[str, str]) -> Selector:
    selector = label_selector(raw.get("labelSelector"))
    if selector is NOTHING:
        return selector
    own = {key: labels[key] for key in raw.get("matchLabelKeys", ()) if key in labels}
    return Selector(selector.requirements + having(own).requirements)
