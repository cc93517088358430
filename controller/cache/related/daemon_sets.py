"""DaemonSets, each with the pod that its controller would make now."""

from collections.abc import Callable
from dataclasses import replace

from controller.cache import limits
from controller.cache.pod.record import PodRecord, read_record
from controller.kube.resources import Raw
from policies.model.constraints import NODE_NAME, Requirement, Selector, Toleration
from policies.model.pod import Control, Pod

# One that has nodes and not a single pod for this long is being refused them, as by a quota.
STALLED_SECONDS = 60.0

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


class DaemonSets:
    """Each method that takes in a change returns whether `current` may differ."""

    def __init__(self, clock: Callable[[], float], describe: Callable[[PodRecord], Pod]) -> None:
        self._clock, self._describe = clock, describe
        self._pods: dict[str, Pod] = {}
        self._podless_since: dict[str, float] = {}  # though it had nodes to run on
        self._stalled: set[str] = set()

    def update(self, key: str, raw: Raw | None) -> bool:
        """None stands for one that is gone. One whose template is over a limit is left out."""
        before = self._pods.pop(key, None), key in self._stalled
        pod = (
            _pod(raw, self._describe)
            if raw and not raw["metadata"].get("deletionTimestamp")
            else None
        )
        status = (raw or {}).get("status") or {}
        if pod is not None:
            self._pods[key] = pod
        if pod is None or pod != before[0] or status.get("currentNumberScheduled"):
            self._podless_since.pop(key, None)
            self._stalled.discard(key)
        if pod and status.get("desiredNumberScheduled") and not status["currentNumberScheduled"]:
            self._podless_since.setdefault(key, self._clock())
        return before != (pod, key in self._stalled)

    def expire(self, now: float) -> bool:
        before = self._stalled
        since = self._podless_since.items()
        self._stalled = {key for key, at in since if abs(now - at) >= STALLED_SECONDS}
        return before != self._stalled

    def current(self) -> dict[str, Pod]:
        """The oldest, as the cluster's own agents are older than any flood of a tenant's."""
        working = (pod for key, pod in self._pods.items() if key not in self._stalled)
        by_age = sorted(working, key=lambda pod: (pod.created_at, pod.key))
        return {pod.key: pod for pod in by_age[: limits.MAX_DAEMON_SETS]}


def _pod(raw: Raw, describe: Callable[[PodRecord], Pod]) -> Pod | None:
    template = raw["spec"]["template"]
    spec, labels = defaulted(template["spec"]), template.get("metadata", {}).get("labels")
    metadata = {**raw["metadata"], "labels": labels, "annotations": None, "ownerReferences": None}
    record = read_record({"metadata": metadata, "spec": {**spec, "nodeName": None}})
    if record.excess:
        return None
    rules = record.rules.constraints
    added = (*_TOLERATED, _NO_NETWORK) if spec.get("hostNetwork") else _TOLERATED
    rules = replace(rules, tolerations=rules.tolerations + added)
    if name := spec.get("nodeName"):
        only = Selector((Requirement(NODE_NAME, "In", frozenset([name])),))
        rules = replace(rules, node_affinity=(*rules.node_affinity, (only,)))
    return replace(
        describe(record),
        constraints=rules,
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
