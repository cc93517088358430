"""Which gang a pod belongs to, and how many members that needs."""

from collections.abc import Mapping

from controller.cache.pod.annotations import Declared
from controller.cache.pod.groups import RAY
from controller.cache.pod.record import PodRecord
from controller.cache.related.workloads import Job
from controller.kube.resources import Raw
from policies.model.pod import Gang


def read_pod_group(raw: Raw) -> int:
    """Its fewest members, in Kubernetes' own PodGroup or in scheduler-plugins' or Volcano's."""
    spec = raw.get("spec") or {}
    gang = (spec.get("schedulingPolicy") or {}).get("gang") or {}
    return int(gang.get("minCount") or spec.get("minMember") or 1)


def gang_of(
    record: PodRecord,
    declared: Declared,
    job: Job | None,
    pod_groups: Mapping[str, Mapping[str, int]],
) -> Gang | None:
    group, namespace = record.group, record.namespace
    if record.daemon or (declared.gang is False and record.stands_for is None):
        return None
    if group is not None:
        name = f"{namespace}/{group.kind}/{group.name}"
        size = group.size or pod_groups.get(group.kind, {}).get(f"{namespace}/{group.name}")
        if size is None:
            return Gang(name, job.width if job else 1, counted=False, elastic=group.kind == RAY)
        if size > 1:  # Volcano gives every pod a group, of one unless more are asked for
            return Gang(name, max(size - job.retired, 1) if job else size)
    if not declared.gang or record.owner is None or record.stands_for:
        return None
    name = f"{namespace}/{record.owner.kind}/{record.owner.name}"
    return Gang(name, job.width) if job else Gang(name, counted=False)
