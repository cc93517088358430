"""The labels and annotations by which Wattshed and other programs mark a Node."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from controller.cache.nodes import EXCLUDE_DISRUPTION, OURS, POWER_STATE, is_power_label
from controller.nodepower.record import LATEST, Step, Time
from policies.model.reasons import Reason, Why

KEEP_ON_ANNOTATION = "wattshed.dev/keep-on"
WAKE_ANNOTATION = "wattshed.dev/wake"
CLUSTER_API_MACHINE = "cluster.x-k8s.io/machine"
SKIP_REMEDIATION = "cluster.x-k8s.io/skip-remediation"

# A node that is stuck has none, since it is not known to be asleep.
_POWER_STATES = {
    Step.DRAINING: "draining",
    Step.STOPPING: "draining",
    Step.FORCING: "draining",
    Step.OFF: "off",
    Step.BOOTING: "booting",
}

# A label's key, its value or None for any but "false", and the system that it stands for.
StorageMark = tuple[str, str | None, str]
STORAGE_NODES: tuple[StorageMark, ...] = (
    ("node.longhorn.io/create-default-disk", None, "Longhorn"),
    ("cluster.ocs.openshift.io/openshift-storage", None, "Ceph"),
    ("ceph-osd", "enabled", "Ceph"),
    ("openebs.io/engine", "mayastor", "OpenEBS"),
    ("node-role.kubernetes.io/storage", None, "the cluster"),
)
STORAGE_PODS: tuple[StorageMark, ...] = (
    ("app", "rook-ceph-osd", "Rook-Ceph"),
    ("app", "rook-ceph-mon", "Rook-Ceph"),
    ("app", "longhorn-manager", "Longhorn"),
    ("longhorn.io/component", "instance-manager", "Longhorn"),
    ("app.kubernetes.io/component", "linstor-satellite", "LINSTOR"),
    ("name", "portworx", "Portworx"),
    ("glusterfs-node", None, "GlusterFS"),
)


class WakeRequest(BaseModel):
    """Asks for a node to be on for a while. The operator removes it when that time is over."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False
    )

    seconds: float = Field(gt=0, le=LATEST)
    asked_at: Time = 0.0  # the same for all nodes of one `wattshed wake`
    batch: int | None = Field(default=None, ge=1)  # how many of those are held on at once
    max_off: bool = False  # the operator asked, as the node had been off for nodePower.maxOff
    until: Time | None = None  # set once the node is on

    def annotation(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)


@dataclass(frozen=True, slots=True)
class Marks:
    power_labels: Mapping[str, str] = field(default_factory=dict)  # those that Wattshed wrote
    excluded_by_admin: bool = False  # from the node controller's count of a zone's health
    wake: WakeRequest | None = None
    relied_on: Reason | None = None  # why the cluster would suffer if the node went off
    may_sleep: bool = False  # the admin says that it would not

    def wanted_labels(self, step: Step) -> dict[str, str]:
        """The labels for a node in this step.

        The node controller stops evicting from failed nodes once 55% of a zone is not Ready. Only
        sleeping nodes are left out of that count, so the rule still protects the others.
        """
        labels = {POWER_STATE: _POWER_STATES[step]} if step in _POWER_STATES else {}
        if labels and step is not Step.DRAINING and not self.excluded_by_admin:
            labels[EXCLUDE_DISRUPTION] = OURS
        return labels

    def label_patch(self, step: Step) -> dict[str, str | None]:
        """The merge patch that gives it `wanted_labels`; empty if it has them."""
        wanted = self.wanted_labels(step)
        keys = self.power_labels.keys() | wanted.keys()
        return {
            key: wanted.get(key) for key in keys if wanted.get(key) != self.power_labels.get(key)
        }


def read_marks(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Marks:
    return Marks(
        power_labels={key: value for key, value in labels.items() if is_power_label(key, value)},
        excluded_by_admin=labels.get(EXCLUDE_DISRUPTION, OURS) != OURS,
        wake=_wake_request(annotations.get(WAKE_ANNOTATION)),
        relied_on=_why_relied_on(labels, annotations),
        may_sleep=annotations.get(KEEP_ON_ANNOTATION, "").strip().lower() == "false",
    )


def why_storage_pod(key: str, labels: Mapping[str, str]) -> Reason | None:
    """Why a pod's node serves storage, if the pod shows that it does."""
    found = _storage_mark(labels, STORAGE_PODS)
    return Why.SERVES_STORAGE(system=found[1], mark=f"its pod {key}") if found else None


def _why_relied_on(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Reason | None:
    if found := _storage_mark(labels, STORAGE_NODES):
        return Why.SERVES_STORAGE(system=found[1], mark=f"its label {found[0]}")
    # The Machine is usually in another cluster, so the Node has to say that it is exempt.
    if CLUSTER_API_MACHINE in annotations and SKIP_REMEDIATION not in annotations:
        return Why.WOULD_BE_REMEDIATED()
    return None


def _storage_mark(
    labels: Mapping[str, str], marks: tuple[StorageMark, ...]
) -> tuple[str, str] | None:
    """The first key that matches, and its system."""
    for key, wanted, system in marks:
        value = labels.get(key, "false")
        if value != "false" and wanted in (None, value):
            return key, system
    return None


def _wake_request(annotation: str | None) -> WakeRequest | None:
    try:
        return WakeRequest.model_validate_json(annotation) if annotation else None
    except ValidationError:
        return None
