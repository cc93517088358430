"""The WorkloadPolicy that Observe mode assumes for as long as the cluster has none."""

from dataclasses import replace

from controller.api.workload_policy import Defaults
from controller.cache.describe import cron_job_of, job_of, own_settings
from controller.cache.pod.annotations import layered
from controller.cache.reader import Reader
from controller.cache.related.policies import Selection, WorkloadPolicy
from controller.cache.related.timing import HANDOVER_SECONDS, released_at, window
from policies.model.constraints import Selector
from policies.model.pod import Control, Pod
from policies.model.workloads import due_for_its_wave

DUE, MIN_CPU_PERCENT = "12h", 25
DEFAULTS = Defaults.model_validate({"due": DUE, "minCpuPercent": MIN_CPU_PERCENT})
POLICY = WorkloadPolicy("assumed", "", 0, 0.0, Selector(), Selector(), DEFAULTS)


def is_system(namespace: str) -> bool:
    """By the names under which storage, networks and the like are usually installed."""
    return namespace.startswith(("kube-", "openshift")) or namespace.endswith("-system")


class Assumed:
    """It only looks things up, so it may be called in a thread while they change."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def applies(self) -> bool:
        return not self._reader.related.selection.policies

    def __call__(self, pod: Pod) -> Pod:
        """A pod that has not opted in, as it would be under the policy."""
        related, record = self._reader.related, self._reader.records.get(pod.key)
        if record is None or pod.control is not Control.NONE or is_system(pod.namespace):
            return pod
        selection = Selection([POLICY], related.namespaces, related.selection.spared[0])
        if not selection.taking_on(record):
            return pod
        own, job, resources = (
            own_settings(record, related),
            job_of(record, related),
            record.resources,
        )
        declared = layered(own, POLICY.layer(own, pod.cpu, released_at(record, job), pod.is_batch))
        min_cpu = None
        if self._reader.resizable and declared.min_cpu and resources.not_resizable is None:
            min_cpu = max(declared.min_cpu, resources.least_cpu)
        pod = replace(pod, control=Control.GATE, min_cpu=min_cpu)
        when = window(record, job, cron_job_of(record, related), declared)
        if not pod.is_batch or when.safe_end is None:
            return pod
        pod = replace(pod, due_at=when.due_at, job_due_at=None)
        return due_for_its_wave(pod, when.safe_end, HANDOVER_SECONDS)
