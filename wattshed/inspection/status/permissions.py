"""Asking the API server whether the operator may do all that it needs to."""

import asyncio
from typing import NamedTuple

from controller.cache.kinds import KINDS
from controller.health import Health
from controller.kube.client import Api
from controller.kube.resources import ENVELOPES, GROUP, NODES, PROFILES, Raw, Resource
from controller.workloads.admission import registration
from controller.workloads.admission.certificates import SECRET
from wattshed.inspection.objects import if_allowed

ACCOUNT = "wattshed"
ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
MAY_I = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
MAY_THEY = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class Need(NamedTuple):
    purpose: str
    verbs: str
    resource: str
    group: str = ""
    own_namespace: bool = False
    name: str = ""  # of the one object that it concerns


NEEDS = (
    *(
        Need("follow the cluster", "list watch", each.plural, each.api_version.rpartition("/")[0])
        for each in (ENVELOPES, PROFILES, NODES, *(kind.resource for kind in KINDS))
    ),
    Need("place pods", "create", "pods/binding"),
    Need("place pods", "get patch", "pods"),
    Need("place pods", "get patch", "persistentvolumeclaims"),
    Need("place pods", "get", "persistentvolumes"),
    Need("throttle and pause pods", "patch", "pods/resize"),
    Need("throttle and pause pods", "patch", "jobs", "batch"),
    Need("drain and switch nodes", "create", "pods/eviction"),
    Need("drain and switch nodes", "get patch", "nodes"),
    Need("drain and switch nodes", "list", "volumeattachments", "storage.k8s.io"),
    Need("drain and switch nodes", "get", "leases", "coordination.k8s.io"),
    Need("report", "patch", "pods/status"),
    Need("report", "patch", "powerenvelopes/status", GROUP),
    Need("report", "patch", "nodepowerprofiles/status", GROUP),
    Need("report", "get", "workloadpolicies", GROUP),
    Need("report", "patch", "workloadpolicies/status", GROUP),
    Need("answer Kueue", "get", "workloads", "kueue.x-k8s.io"),
    Need("answer Kueue", "get", "admissionchecks", "kueue.x-k8s.io"),
    Need("answer Kueue", "patch", "workloads/status", "kueue.x-k8s.io"),
    Need("answer Kueue", "patch", "admissionchecks/status", "kueue.x-k8s.io"),
    Need("report", "create patch", "events"),
    Need("read pods' CPU use", "list", "pods", "metrics.k8s.io"),
    Need("lead", "get create update", "leases", "coordination.k8s.io", own_namespace=True),
    Need("read its Secrets", "get", "secrets", own_namespace=True),
    Need("keep its state", "get list create update delete", "configmaps", own_namespace=True),
)
METAL3 = Need("switch Metal3 hosts (deploy/metal3)", "get patch", "baremetalhosts", "metal3.io")
WEBHOOK = (
    Need(
        "register its webhook",
        "get patch",
        registration.CONFIGURATIONS.plural,
        "admissionregistration.k8s.io",
        name=registration.NAME,
    ),
    Need("keep its webhook's certificate", "patch", "secrets", own_namespace=True, name=SECRET),
)


async def check_permissions(api: Api, namespace: str) -> list[Health]:
    """Those of the operator's ServiceAccount. Without one it runs on a kubeconfig like this one."""
    caller = (await api.create(WHO_AM_I, {}))["status"]["userInfo"]["username"]
    account = f"system:serviceaccount:{namespace}:{ACCOUNT}"
    subject: Raw = {}
    if caller != account and await api.find(ACCOUNTS.path(f"{namespace}/{ACCOUNT}")):
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
        subject = {"user": account, "groups": [*groups, "system:authenticated"]}

    async def allowed(need: Need, verb: str) -> bool:
        resource, _, subresource = need.resource.partition("/")
        asked = {"verb": verb, "group": need.group, "resource": resource, "name": need.name}
        asked |= {"subresource": subresource, "namespace": namespace if need.own_namespace else ""}
        review = {"spec": {**subject, "resourceAttributes": asked}}
        return bool((await api.create(MAY_THEY if subject else MAY_I, review))["status"]["allowed"])

    drivers = [each["spec"].get("driver") or {} for each in await api.items(PROFILES.path())]
    needs = (*NEEDS, METAL3) if any(each.get("type") == "Metal3" for each in drivers) else NEEDS
    if await if_allowed(api.find(registration.PATH), None):
        needs += WEBHOOK
    asked = [(need, verb) for need in needs for verb in need.verbs.split()]
    answers = await asyncio.gather(*(allowed(*each) for each in asked))
    who = f"serviceaccount/{ACCOUNT}" if subject or caller == account else f"user/{caller}"
    lacking: dict[str, list[str]] = {}
    for (need, verb), answer in zip(asked, answers, strict=True):
        if not answer:
            name = f"{need.resource} in {need.group}" if need.group else need.resource
            lacking.setdefault(need.purpose, []).append(f"{verb} {name}")
    return [
        Health(who, False, f"cannot {purpose}, as it may not {', '.join(refused)}")
        for purpose, refused in lacking.items()
    ] or [Health(who, True, f"has all {len(asked)} permissions that the operator needs")]
