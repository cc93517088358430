"""A Node's room, labels and health. Its power fields are `controller.nodepower`'s to fill in."""

import sys

from controller.cache.quantities import quantity
from controller.kube.resources import Raw
from policies.model.constraints import Taint
from policies.model.node import Node
from policies.model.reasons import Reason, Why

POWER_STATE = "wattshed.dev/power-state"
EXCLUDE_DISRUPTION = "node.kubernetes.io/exclude-disruption"
OURS = "wattshed"  # as the value of that label, which tells it from an admin's


def is_power_label(key: str, value: str) -> bool:
    """Whether Wattshed has put it on a node that is not on."""
    return key == POWER_STATE or (key == EXCLUDE_DISRUPTION and value == OURS)


def working_labels(raw: Raw) -> dict[str, str]:
    """The labels that a Node has when it is on, by which it is selected whatever its state."""
    labels = raw["metadata"].get("labels") or {}
    return {
        sys.intern(key): sys.intern(value)
        for key, value in labels.items()
        if not is_power_label(key, value)
    }


def read_node(raw: Raw) -> Node:
    listed = raw.get("status", {}).get("allocatable") or {}
    room = {name: quantity(amount) for name, amount in listed.items()}
    return Node(
        name=sys.intern(raw["metadata"]["name"]),
        cpu=room.pop("cpu", 0.0),
        memory_bytes=room.pop("memory", 0.0),
        max_pods=int(room.pop("pods", 0)),
        extended={name: amount for name, amount in room.items() if amount},
        labels=working_labels(raw),
        taints=tuple(
            Taint(taint["key"], taint.get("value", ""), taint["effect"])
            for taint in raw.get("spec", {}).get("taints") or ()
        ),
        unavailable=_why_unavailable(raw),
    )


def _why_unavailable(raw: Raw) -> Reason | None:
    if raw["metadata"].get("deletionTimestamp"):
        return Why.BEING_DELETED()
    if raw.get("spec", {}).get("unschedulable"):
        return Why.CORDONED()
    conditions = raw.get("status", {}).get("conditions") or ()
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return None if ready else Why.NOT_READY()
