"""The answer to one AdmissionReview. It is worked out from memory, and never refuses a pod."""

import base64

import orjson

from controller.background import contained
from controller.cache.pod.notes import GATE, GATED_BY
from controller.cache.pod.record import read_record
from controller.cache.related.policies import Selection
from controller.kube.resources import Raw
from policies.model.pod import Control

GATED, UNCHANGED, FAILED = "gated", "unchanged", "failed"
# What the API server fills in only after admission.
_UNSTORED = {"name": "", "uid": "", "creationTimestamp": "1970-01-01T00:00:00Z"}


def answer(request: Raw, selection: Selection) -> tuple[Raw, str]:
    """The review, and its result for the metrics."""
    response, patch, result = {"uid": request["uid"], "allowed": True}, [], FAILED
    with contained("admit"):
        patch = _patch(request, selection)
        result = GATED if patch else UNCHANGED
    if patch:
        encoded = base64.b64encode(orjson.dumps(patch)).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return review, result


def _patch(request: Raw, selection: Selection) -> list[Raw]:
    namespace, pod = request["namespace"], request["object"]
    if not selection.in_namespace(namespace):
        return []
    metadata = pod["metadata"] | _UNSTORED | {"namespace": namespace}
    record = read_record({"metadata": metadata, "spec": pod["spec"]})
    # Kubernetes refuses a pod that has both a node and a gate.
    if record.node is not None or record.control is not Control.NONE:
        return []
    if record.owner is None and any(each.get("stdin") for each in pod["spec"]["containers"]):
        return []  # as from `kubectl run -it`: someone is waiting at a terminal
    if (policy := selection.taking_on(record)) is None:
        return []
    gates = [*(pod["spec"].get("schedulingGates") or ()), {"name": GATE}]
    annotations = (metadata.get("annotations") or {}) | {GATED_BY: policy.name}
    return [
        {"op": "add", "path": "/spec/schedulingGates", "value": gates},
        {"op": "add", "path": "/metadata/annotations", "value": annotations},
    ]
