"""What keeps a pod from being evicted, by the conventions that other autoscalers have set."""

from collections.abc import Mapping

from controller.kube.resources import Raw
from policies.model.reasons import Reason, Why

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
MIRROR = "kubernetes.io/config.mirror"


def is_daemon(annotations: Mapping[str, str], controller: Raw | None) -> bool:
    return MIRROR in annotations or (controller is not None and controller["kind"] == "DaemonSet")


def why_pinned(spec: Raw, annotations: Mapping[str, str], controller: Raw | None) -> Reason | None:
    if annotations.get(DO_NOT_DISRUPT, "false").lower() != "false":
        return Why.DO_NOT_EVICT(annotation=DO_NOT_DISRUPT)
    safe = annotations.get(SAFE_TO_EVICT, "").lower()
    if safe == "false":
        return Why.DO_NOT_EVICT(annotation="safe-to-evict: false")
    if safe == "true":
        return None
    if controller is None:
        return Why.NO_CONTROLLER()
    expendable = {name.strip() for name in annotations.get(SAFE_VOLUMES, "").split(",")}
    for volume in spec.get("volumes") or ():
        if _is_local(volume) and volume["name"] not in expendable:
            return Why.LOCAL_STORAGE()
    return None


def _is_local(volume: Raw) -> bool:
    if "emptyDir" in volume:
        return bool((volume["emptyDir"] or {}).get("medium") != "Memory")
    return "hostPath" in volume
