"""DaemonSets, each with the pod that its controller would make now."""

from dataclasses import replace

from controller.cache import limits
from controller.cache.pod.record import read_record
from controller.kube.resources import Raw, key_of
from policies.model.constraints import NODE_NAME, Requirement, Selector, Toleration
from policies.model.daemon_set import DaemonSet
from policies.model.pod import Control, Pod

_REVISION = "deprecated.daemonset.template.generation"
# The DaemonSet controller adds these to every pod, and the last to those on the host's network.
_TOLERATED = (
    *(
        Toleration(f"node.kubernetes.io/{key}", None, "NoExecute")
        for key in ("not-ready", "unreachable")
    ),
    *(
        Toleration(f"node.kubernetes.io/{key}", None, "NoSchedule")
        for key in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_NO_NETWORK = Toleration("node.kubernetes.io/network-unavailable", None, "NoSchedule")


def read_daemon_set(raw: Raw) -> DaemonSet | None:
    """None for one that is being deleted, or whose template is over a limit."""
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    pod = None if metadata.get("deletionTimestamp") else _pod(raw)
    if pod is None:
        return None
    has_nodes = status.get("desiredNumberScheduled", 0) > 0
    return DaemonSet(
        key=key_of(raw),
        pod=pod,
        revision=(metadata.get("annotations") or {}).get(_REVISION, ""),
        rolls=(spec.get("updateStrategy") or {}).get("type") != "OnDelete",
        stalled=has_nodes and not status.get("currentNumberScheduled"),
    )


def oldest(daemon_sets: dict[str, DaemonSet]) -> dict[str, DaemonSet]:
    """As many as are read. The cluster's own agents are older than any flood of a tenant's."""
    by_age = sorted(daemon_sets.values(), key=lambda each: (each.pod.created_at, each.key))
    return {each.key: each for each in by_age[: limits.MAX_DAEMON_SETS]}


def _pod(raw: Raw) -> Pod | None:
    template = raw["spec"]["template"]
    spec, labels = defaulted(template["spec"]), template.get("metadata", {}).get("labels")
    metadata = {**raw["metadata"], "labels": labels, "annotations": None, "ownerReferences": None}
    record = read_record({"metadata": metadata, "spec": {**spec, "nodeName": None}})
    if record.excess:
        return None
    rules, resources = record.rules.constraints, record.resources
    added = (*_TOLERATED, _NO_NETWORK) if spec.get("hostNetwork") else _TOLERATED
    rules = replace(rules, tolerations=rules.tolerations + added)
    if name := spec.get("nodeName"):
        only = Selector((Requirement(NODE_NAME, "In", frozenset([name])),))
        rules = replace(rules, node_affinity=(*rules.node_affinity, (only,)))
    return Pod(
        key=record.key,
        cpu=resources.cpu,
        memory_bytes=resources.memory_bytes,
        extended=resources.extended,
        uid=record.uid,
        namespace=record.namespace,
        labels=record.labels,
        constraints=rules,
        created_at=record.created_at,
        control=Control.NONE,
        daemon=True,
        daemon_set=record.key,
    )


def defaulted(spec: Raw) -> Raw:
    """Apply the defaults that the API server gives a pod but not a template."""
    on_host = bool(spec.get("hostNetwork"))
    return spec | {
        group: [_defaulted_container(each, on_host) for each in spec.get(group) or ()]
        for group in ("containers", "initContainers")
    }


def _defaulted_container(container: Raw, on_host: bool) -> Raw:
    resources, ports = container.get("resources") or {}, container.get("ports") or ()
    requests = (resources.get("limits") or {}) | (resources.get("requests") or {})
    if on_host:
        ports = [port | {"hostPort": port["containerPort"]} for port in ports]
    return container | {"resources": resources | {"requests": requests}, "ports": ports}
