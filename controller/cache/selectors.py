"""Label selectors, node selector terms and pod affinity terms."""

from collections.abc import Iterable, Iterator, Mapping

from controller.kube.resources import Raw
from policies.model.constraints import NODE_NAME, NOTHING, NodeTerms, Requirement, Selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def label_selector(raw: Raw | None) -> Selector:
    """As in Kubernetes, an empty selector matches everything and an absent one nothing."""
    if raw is None:
        return NOTHING
    exact = having(raw.get("matchLabels") or {}).requirements
    return Selector(exact + _requirements(raw.get("matchExpressions") or ()))


def having(labels: Mapping[str, str]) -> Selector:
    pairs = sorted(labels.items())
    return Selector(tuple(Requirement(key, "In", frozenset([value])) for key, value in pairs))


def node_term(raw: Raw) -> Selector:
    """Unlike a label selector, an empty term matches no node."""
    by_label = _requirements(raw.get("matchExpressions") or ())
    by_field = _requirements(raw.get("matchFields") or ())
    by_name = tuple(requirement._replace(key=NODE_NAME) for requirement in by_field)
    return Selector(by_label + by_name) if by_label or by_name else NOTHING


def node_terms(raw: Raw) -> NodeTerms:
    return tuple(node_term(term) for term in raw.get("nodeSelectorTerms") or ())


def pod_affinity_terms(affinity: Raw) -> Iterator[Raw]:
    """Yield every term about other pods: for and against, required and preferred."""
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(kind) or {}
        yield from rules.get(REQUIRED) or ()
        yield from (each["podAffinityTerm"] for each in rules.get(PREFERRED) or ())


def _requirements(expressions: Iterable[Raw]) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(each["key"], each["operator"], frozenset(each.get("values") or ()))
        for each in expressions
    )
