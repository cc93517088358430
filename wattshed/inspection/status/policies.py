"""WorkloadPolicies as they are stored, and a test of the webhook that they depend on."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from controller.api.base import Model
from controller.api.workload_policy import WorkloadPolicyStatus
from controller.cache.pod.annotations import PREFIX
from controller.cache.pod.notes import GATED_BY
from controller.cache.related.policies import Selection, WorkloadPolicy, read_policy
from controller.kube.client import Api, ApiError
from controller.kube.resources import NAMESPACES, PODS, Raw, key_of
from controller.workloads.admission.registration import GATING, OBSERVING
from wattshed.inspection.objects import list_policies

Result = Literal["ok", "note", "failed"]

NOT_REACHED = (
    "a trial pod in {} did not get the gate, so its jobs start at once. API servers must be able "
    "to reach the operator's webhook port: check firewalls and NetworkPolicies"
)


class Verdict(NamedTuple):
    result: Result
    message: str


class PolicyOverview(Model):
    name: str
    up_to_date: bool  # the status is about the present spec
    status: WorkloadPolicyStatus

    @property
    def verdict(self) -> Verdict:
        """What the operator has reported, from the worst news down."""
        conditions = {each.type: each for each in self.status.conditions}
        if not self.up_to_date:
            return Verdict("note", "no operator has reported on its present spec")
        if (ready := conditions["Ready"]).status != "True":
            return Verdict("failed", ready.message)
        if (gating := conditions[GATING]).status != "True":
            return Verdict(
                "note" if gating.reason == OBSERVING.reason else "failed", gating.message
            )
        if not self.status.namespaces:
            return Verdict("note", ready.message)
        return Verdict("ok", gating.message)


def policy_overview(raw: Raw) -> PolicyOverview:
    status = WorkloadPolicyStatus.model_validate(raw.get("status") or {}, extra="ignore")
    up_to_date = status.observed_generation == raw["metadata"]["generation"]
    return PolicyOverview(name=key_of(raw), up_to_date=up_to_date, status=status)


async def check_policies(api: Api, operator_namespace: str) -> dict[str, Verdict]:
    """By policy. Where one is said to be in force, a dry run proves it; nothing is stored."""
    stored = await list_policies(api)
    if stored is None:
        return {"CRD": Verdict("note", "not installed; run kubectl apply -f deploy/crds/")}
    listed = await api.items(NAMESPACES.path()) if stored else []
    namespaces = {key_of(each): each["metadata"].get("labels") or {} for each in listed}
    found = {}
    for raw in stored:
        policy, verdict = read_policy(raw), policy_overview(raw).verdict
        if policy.problem:
            verdict = Verdict("failed", policy.problem)
        elif verdict.result == "ok":
            verdict = await _try_out(api, policy, namespaces, operator_namespace)
        found[policy.name] = verdict
    return found


async def _try_out(
    api: Api,
    policy: WorkloadPolicy,
    namespaces: Mapping[str, Mapping[str, str]],
    operator_namespace: str,
) -> Verdict:
    selection = Selection([policy], namespaces, operator_namespace)
    namespace = next(filter(selection.in_namespace, namespaces), None)
    labels = {
        each.key: min(each.values, default="trial")
        for each in policy.pods.requirements
        if each.operator in ("In", "Exists")
    }
    if namespace is None or not policy.pods.matches(labels):
        return Verdict("note", "no trial pod could be made that it selects")
    try:
        admitted = await api.create(f"{PODS.path(f'{namespace}/')}?dryRun=All", _trial_pod(labels))
    except ApiError as error:
        return Verdict("note", f"the webhook is registered, but was not tried: {error}")
    if GATED_BY not in admitted["metadata"]["annotations"]:
        return Verdict("failed", NOT_REACHED.format(namespace))
    return Verdict("ok", f"a trial pod in {namespace} got the gate")


def _trial_pod(labels: Mapping[str, str]) -> Raw:
    """It meets the restricted Pod Security level, and has the sizes that a quota asks for."""
    size = {"cpu": "100m", "memory": "64Mi"}
    container = {
        "name": "trial",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": size, "limits": size},
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    annotations = {f"{PREFIX}class": "batch"}
    metadata = {"generateName": "wattshed-check-", "labels": labels, "annotations": annotations}
    return {"metadata": metadata, "spec": {"containers": [container]}}
