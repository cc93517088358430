"""The cluster's PowerEnvelopes as they are stored, and which of them a node belongs to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from controller.api.base import Condition, LabelSelector, first_problem
from controller.api.envelope import PowerEnvelopeSpec
from controller.api.status import PowerEnvelopeStatus
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import ENVELOPES, NODES, Raw


@dataclass(frozen=True)
class StoredEnvelope:
    name: str
    generation: int
    spec: PowerEnvelopeSpec | None
    problem: str | None  # why there is no spec
    status: PowerEnvelopeStatus

    def selects(self, labels: Mapping[str, str]) -> bool:
        return bool(self.spec and (self.spec.node_selector or LabelSelector()).matches(labels))

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)


async def list_envelopes(api: Api, only: str | None = None) -> list[StoredEnvelope]:
    """The oldest first, which is the order of their claims on a node."""
    try:
        found = await api.items(ENVELOPES.path())
    except ApiError as error:
        if error.not_found:
            raise UserError(
                f"the cluster at {api.credentials.server} has no PowerEnvelope kind; "
                "install Wattshed, or apply deploy/crds/"
            ) from error
        raise
    found.sort(key=lambda raw: (raw["metadata"]["creationTimestamp"], raw["metadata"]["name"]))
    envelopes = [_stored(raw) for raw in found]
    return envelopes if only is None else [named(only, envelopes)]


def named(name: str, envelopes: list[StoredEnvelope]) -> StoredEnvelope:
    for each in envelopes:
        if each.name == name:
            return each
    others = ", ".join(each.name for each in envelopes) or "none"
    raise UserError(f"there is no PowerEnvelope named {name!r}; the cluster has {others}")


def owner_of(
    labels: Mapping[str, str], envelopes: Iterable[StoredEnvelope]
) -> StoredEnvelope | None:
    return next((each for each in envelopes if each.selects(labels)), None)


async def nodes_by_envelope(api: Api, envelopes: list[StoredEnvelope]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {each.name: [] for each in envelopes}
    for node in await api.items(NODES.path()):
        if owner := owner_of(node["metadata"].get("labels") or {}, envelopes):
            members[owner.name].append(node["metadata"]["name"])
    return members


def _stored(raw: Raw) -> StoredEnvelope:
    spec, problem = None, None
    try:
        spec = PowerEnvelopeSpec.model_validate(raw.get("spec", {}), extra="ignore")
    except ValidationError as error:
        problem = f"spec.{first_problem(error)}"
    status = PowerEnvelopeStatus.model_validate(raw.get("status") or {}, extra="ignore")
    metadata = raw["metadata"]
    return StoredEnvelope(metadata["name"], metadata["generation"], spec, problem, status)
