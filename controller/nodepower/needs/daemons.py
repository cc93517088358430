"""What a rollout needs to know of a DaemonSet and its pods."""

import math
from typing import NamedTuple

from controller.kube.resources import Raw, key_of
from controller.kube.times import epoch_seconds

TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


class RollingSet(NamedTuple):
    """A DaemonSet's update strategy and status."""

    key: str
    generation: str  # of its pod template
    created_at: float
    rolls: bool  # its controller replaces outdated pods by itself
    surges: bool
    at_once: int  # maxUnavailable, or maxSurge
    min_ready_seconds: float
    up_to_date: bool  # by its status
    unplaced: int  # nodes that should have a pod and have none, likewise


class DaemonPod(NamedTuple):
    key: str
    uid: str
    node: str  # that it runs on or is meant for
    generation: str
    revision: str
    created_at: float
    ready_at: float  # infinite unless it is Ready
    terminating: bool


def read_rolling_set(raw: Raw) -> RollingSet:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    strategy, desired = spec.get("updateStrategy") or {}, status.get("desiredNumberScheduled", 0)
    rolling = strategy.get("rollingUpdate") or {}
    surge = _scaled(rolling.get("maxSurge", 0), desired)
    return RollingSet(
        key=key_of(raw),
        generation=(metadata.get("annotations") or {}).get(TEMPLATE_GENERATION, ""),
        created_at=epoch_seconds(metadata["creationTimestamp"]),
        rolls=strategy.get("type") != "OnDelete" and "deletionTimestamp" not in metadata,
        surges=surge > 0,
        at_once=max(surge or _scaled(rolling.get("maxUnavailable", 1), desired), 1),
        min_ready_seconds=spec.get("minReadySeconds", 0),
        up_to_date=status.get("updatedNumberScheduled", 0) >= desired,
        unplaced=max(desired - status.get("currentNumberScheduled", 0), 0),
    )


def read_daemon_pod(raw: Raw) -> DaemonPod:
    metadata, labels = raw["metadata"], raw["metadata"].get("labels") or {}
    conditions = {each["type"]: each for each in raw.get("status", {}).get("conditions") or ()}
    ready, created = conditions.get("Ready", {}), metadata["creationTimestamp"]
    ready_at = math.inf
    if ready.get("status") == "True":
        ready_at = epoch_seconds(ready.get("lastTransitionTime") or created)
    return DaemonPod(
        key=key_of(raw),
        uid=metadata["uid"],
        node=target_node(raw["spec"]),
        generation=labels.get("pod-template-generation", ""),
        revision=labels.get("controller-revision-hash", ""),
        created_at=epoch_seconds(created),
        ready_at=ready_at,
        terminating="deletionTimestamp" in metadata,
    )


def target_node(spec: Raw) -> str:
    """A pod's node, or the one that its DaemonSet has made it for. Empty if there is neither."""
    if name := spec.get("nodeName"):
        return str(name)
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}
    for term in required.get("nodeSelectorTerms") or ():
        for field in term.get("matchFields") or ():
            if field["operator"] == "In":
                return str(field["values"][0])
    return ""


def _scaled(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else math.ceil(int(amount.rstrip("%")) * total / 100)
