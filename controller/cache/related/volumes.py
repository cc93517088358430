"""What a pod's claims require of its node."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from controller.cache.pod.notes import USE_THE_GATE
from controller.cache.pod.record import Mount, PodRecord
from controller.cache.related.objects import PROVISIONING, Related, Topic
from controller.cache.related.storage import Claim, PersistentVolume, StorageClass
from controller.cache.selectors import having
from policies.model.constraints import NODE_NAME, NodeTerms, Selector, Volume


@dataclass
class Needs:
    affinity: list[NodeTerms] = field(default_factory=list)
    volumes: list[Volume] = field(default_factory=list)
    sole_claims: list[str] = field(default_factory=list)
    unprovisioned: list[str] = field(default_factory=list)  # claims that wait to hear of a node
    not_ready: str | None = None  # no scheduler could place the pod yet
    unsupported: str | None = None  # only kube-scheduler could


def volume_topics(record: PodRecord, related: Related) -> Iterator[Topic]:
    for mount in record.mounts:
        yield "PersistentVolumeClaim", mount.claim
        claim = related.claims.get(mount.claim)
        if claim is not None and claim.volume:
            yield "PersistentVolume", claim.volume
        if claim is not None and not claim.bound:
            yield PROVISIONING


def volume_needs(record: PodRecord, related: Related) -> Needs:
    needs = Needs()
    for mount in dict.fromkeys(record.mounts):
        if fault := _add(needs, mount, record.uid, related):
            needs.not_ready = f"its claim {mount.claim} {fault}"
    return needs


def _add(needs: Needs, mount: Mount, pod_uid: str, related: Related) -> str | None:
    """Add what one claim needs, and say what is wrong with it."""
    claim = related.claims.get(mount.claim)
    if claim is None:
        return "does not exist"
    if mount.ephemeral and claim.owner_uid != pod_uid:
        return "was not made for this pod"
    if "ReadWriteOncePod" in claim.access_modes:
        needs.sole_claims.append(mount.claim)
    if claim.bound:
        volume = related.volumes.get(claim.volume or "")
        if volume is None:
            return f"is bound to {claim.volume}, which does not exist"
        needs.affinity.extend(volume.affinity)
        if volume.attachment:
            needs.volumes.append(volume.attachment)
        return claim.unusable
    storage_class = related.storage_classes.get(claim.storage_class)
    if storage_class is None or not storage_class.waits_for_pod or claim.volume:
        return "is not bound yet"
    if storage_class.provisioner is None:
        needs.unsupported = (
            f"its claim {mount.claim} must be matched with a static volume, "
            f"which Wattshed does not do: {USE_THE_GATE}"
        )
        needs.affinity.append(tuple(_static_terms(mount.claim, claim, related)))
    else:
        needs.unprovisioned.append(mount.claim)
        needs.volumes.append(Volume(storage_class.provisioner, mount.claim))
        needs.affinity.extend(_provisioning_terms(claim, storage_class, related))
    return claim.unusable


def _provisioning_terms(
    claim: Claim, storage_class: StorageClass, related: Related
) -> Iterator[NodeTerms]:
    if storage_class.topologies:
        yield storage_class.topologies
    if claim.selected_node:
        # Its volume may be half made there, and already be taken off the reported capacity.
        yield (having({NODE_NAME: claim.selected_node}),)
    elif related.reports_capacity.get(storage_class.provisioner or ""):
        yield tuple(
            each.nodes
            for each in related.capacities.values()
            if each.storage_class == claim.storage_class and each.largest_bytes >= claim.size_bytes
        )


def _static_terms(key: str, claim: Claim, related: Related) -> Iterator[Selector]:
    """The nodes that have a volume for the claim, so that the right one is woken."""
    for volume in related.volumes.values():
        if volume.claim in (None, key) and _suits(volume, claim):
            yield from volume.affinity[-1] if volume.affinity else (Selector(),)


def _suits(volume: PersistentVolume, claim: Claim) -> bool:
    return (
        volume.storage_class == claim.storage_class
        and volume.size_bytes >= claim.size_bytes
        and volume.access_modes >= claim.access_modes
        and claim.selector.matches(volume.labels)
    )
