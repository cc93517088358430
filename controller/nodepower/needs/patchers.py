"""The nodes that kured and system-upgrade-controller are at work on."""

import math
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from controller.kube.resources import Raw, key_of
from policies.model.reasons import Reason, Why

KURED_LOCKS = ("weave.works/kured-node-lock", "kured.dev/kured-node-lock")
UPGRADED_NODE = "upgrade.cattle.io/node"
CORDONING_CONTAINERS = ("cordon", "drain")


class Claim(NamedTuple):
    node: str
    reason: Reason
    until: float = math.inf


class _Lock(BaseModel):
    """kured's annotation: one lock, or with `--concurrency` a list of them."""

    node: str = Field("", alias="nodeID")
    created: AwareDatetime | None = None
    nanoseconds: int = Field(0, alias="TTL", lt=2**63)
    locks: list["_Lock"] | None = None

    @property
    def until(self) -> float:
        if self.created is None or self.nanoseconds <= 0:
            return math.inf
        return self.created.timestamp() + self.nanoseconds / 1e9


def reboot_locks(daemon_set: Raw) -> list[Claim]:
    """Only its holder gives kured's lock back, so no node is rebooted while that one is off."""
    annotations = daemon_set["metadata"].get("annotations") or {}
    text = next((annotations[key] for key in KURED_LOCKS if key in annotations), "{}")
    try:
        lock = _Lock.model_validate_json(text)
    except ValidationError:
        return []
    reason = Why.HOLDS_REBOOT_LOCK(daemon_set=key_of(daemon_set))
    return [Claim(each.node, reason, each.until) for each in lock.locks or [lock] if each.node]


def upgraded_nodes(job: Raw) -> list[Claim]:
    """An upgrade's Job needs its node between its pods too, and its deadline runs meanwhile."""
    node, spec = (job["metadata"].get("labels") or {}).get(UPGRADED_NODE), job["spec"]
    if not node or spec.get("suspend") or spec.get("parallelism") == 0:
        return []
    conditions = job.get("status", {}).get("conditions") or ()
    over = {each["type"] for each in conditions if each["status"] == "True"} & {
        "Complete",
        "Failed",
    }
    return [] if over else [Claim(node, Why.BEING_UPGRADED(job=key_of(job)))]


def has_cordoned(pod: Raw) -> bool:
    """Whether it is an upgrade's pod that is still at work, and has come to its cordon."""
    status = pod.get("status") or {}
    upgrades = UPGRADED_NODE in (pod["metadata"].get("labels") or {})
    if not upgrades or status.get("phase") in ("Succeeded", "Failed"):
        return False
    return any(
        each["name"] in CORDONING_CONTAINERS and each.get("state", {}).keys() - {"waiting"}
        for each in status.get("initContainerStatuses") or ()
    )
