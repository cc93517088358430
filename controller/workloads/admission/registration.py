"""Keeps the webhook's Secret and its MutatingWebhookConfiguration current.

deploy/ ships both empty. So the operator needs no right to create either, GitOps tools have no
field to compare, and uninstalling removes them. The webhook is called for as few pods as the
policies allow, and for none while there is no policy or no envelope in Enforce mode.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from controller.api.base import Condition, condition
from controller.background import contained
from controller.cache.related.policies import CRITICAL_PRIORITY, SYSTEM_PREFIX, Selection
from controller.kube.client import Api, ApiError
from controller.kube.resources import Raw, Resource
from controller.workloads.admission import certificates
from controller.workloads.admission.certificates import Authority
from controller.workloads.admission.server import Webhook
from policies.model.constraints import Requirement, Selector

CONFIGURATIONS = Resource(
    "admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations",
    "MutatingWebhookConfiguration",
)
NAME = "wattshed"
PATH = CONFIGURATIONS.path(NAME)
TIMEOUT_SECONDS = 3  # the longest that an operator which hangs can delay a pod
RECHECK_SECONDS = 10.0

GATING = "Gating"
NO_WEBHOOK = condition(
    GATING, False, "NoWebhook", "the operator has no --webhook-address, so no new pod is held"
)
OBSERVING = condition(
    GATING, False, "Observing", "no PowerEnvelope is in Enforce mode, so no pod is changed"
)
REGISTERED = condition(GATING, True, "Registered", "new pods get the gate where it can matter")

NEW_PODS = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "operations": ["CREATE"],
    "resources": ["pods"],
}
# The webhook would pass these pods unchanged. This way they do not even wait for it to time out.
MATCH_CONDITIONS = {
    "not-a-system-namespace": f"!request.namespace.startsWith('{SYSTEM_PREFIX}')",
    "not-critical": f"object.spec.?priority.orValue(0) < {CRITICAL_PRIORITY}",
    "not-bound-already": "object.spec.?nodeName.orValue('') == ''",
    "not-a-daemon": (
        "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')"
    ),
}


class Registration:
    def __init__(self, api: Api, webhook: Webhook, enforcing: Callable[[], bool]) -> None:
        self.condition: Condition | None = None  # None until the first attempt
        self._api, self._webhook, self._enforcing = api, webhook, enforcing
        self._written: tuple[Raw, str] | None = None  # and the version that it was stored as

    async def run(self) -> None:
        while True:
            self._webhook.changed.clear()
            with contained("admit", "registration"):
                await self._reconcile()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS):
                    await self._webhook.changed.wait()

    async def leave(self) -> None:
        """A Service outlives this replica, but its own address does not."""
        if not self._webhook.behind_service:
            await withdraw(self._api)

    async def _reconcile(self) -> None:
        enforcing = self._enforcing()
        try:
            authorities = await self._renew_authorities()
            self._webhook.certify(authorities)
            await self._register(certificates.ca_bundle(authorities), enforcing)
        except ApiError as error:
            message = f"the webhook is not registered: {error}"
            self.condition = condition(GATING, False, "RegistrationFailed", message)
            raise
        self.condition = REGISTERED if enforcing else OBSERVING

    async def _renew_authorities(self) -> list[Authority]:
        path = self._webhook.secret_path
        secret = await self._api.find(path)
        stored = certificates.read_authorities(secret)
        authorities = certificates.renewed(stored, certificates.now_utc())
        data = certificates.secret_data(authorities)
        if secret is None:
            await self._create(path, {"data": data})
        elif (before := secret.get("data") or {}) != data:
            await self._api.patch(path, {"data": dict.fromkeys(before) | data})
        return authorities

    async def _register(self, ca_bundle: str, enforcing: bool) -> None:
        client = self._webhook.client_config | {"caBundle": ca_bundle}
        wanted = {"webhooks": [entry(client, self._webhook.selection, enforcing)]}
        stored = await self._api.find(PATH)
        if stored is None:
            stored = await self._create(PATH, wanted)
        elif self._written != (wanted, stored["metadata"]["resourceVersion"]):
            stored = await self._api.patch(PATH, wanted)
        self._written = wanted, stored["metadata"]["resourceVersion"]

    async def _create(self, path: str, body: Raw) -> Raw:
        """For a run with an admin's kubeconfig, where deploy/ may not have been applied."""
        collection, _, name = path.rpartition("/")
        return await self._api.create(collection, {"metadata": {"name": name}, **body})


async def withdraw(api: Api) -> bool:
    """Have API servers stop calling the webhook. Returns whether it was registered."""
    stored = await api.find(PATH)
    if stored is None or not stored.get("webhooks"):
        return False
    await api.patch(PATH, {"webhooks": None})
    return True


def entry(client_config: Raw, selection: Selection, enforcing: bool) -> Raw:
    """One for all policies, so that a pod waits for at most one timeout."""
    policies = [each for each in selection.policies if each.problem is None]
    spared = frozenset(["kube-system", *selection.spared])
    namespaces = _common([each.namespaces for each in policies])
    namespaces.add(Requirement("kubernetes.io/metadata.name", "NotIn", spared))
    return {
        "name": "gate.wattshed.dev",
        "clientConfig": client_config,
        "rules": [NEW_PODS] if policies and enforcing else [],
        "namespaceSelector": _raw(namespaces),
        "objectSelector": _raw(_common([each.pods for each in policies])),
        "matchConditions": [
            {"name": name, "expression": text} for name, text in MATCH_CONDITIONS.items()
        ],
        "failurePolicy": "Ignore",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }


def _common(selectors: Sequence[Selector]) -> set[Requirement]:
    """Requirements that are met by whatever any of these selects."""
    if not selectors:
        return set()
    common = set.intersection(*(set(each.requirements) for each in selectors))
    listed = [
        {one.key: one.values for one in each.requirements if one.operator == "In"}
        for each in selectors
    ]
    for key in set.intersection(*map(set, listed)):
        common.add(Requirement(key, "In", frozenset().union(*(each[key] for each in listed))))
    return common


def _raw(requirements: set[Requirement]) -> Raw:
    rows = sorted((key, operator, sorted(values)) for key, operator, values in requirements)
    tests = [{"key": key, "operator": operator, "values": values} for key, operator, values in rows]
    return {"matchExpressions": tests}
