"""WorkloadPolicies: which one speaks for a pod, and what it says.

The webhook and the scheduler both ask here, so a pod is gated exactly if it will then be planned.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from controller.api.base import first_problem
from controller.api.workload_policy import Defaults, WorkloadPolicySpec
from controller.cache.pod.annotations import Declared, Moment
from controller.cache.pod.record import PodRecord
from controller.cache.selectors import label_selector
from controller.kube.resources import Raw
from controller.kube.times import epoch_seconds
from policies.model.constraints import NOTHING, Selector

SYSTEM_PREFIX = "kube-"  # Kubernetes reserves these namespaces
RELAY_NAMESPACE = "wattshed-shutdown"  # its pod must not wait for a node that only it can wake
CRITICAL_PRIORITY = 2_000_000_000  # system-cluster-critical, and above it system-node-critical


class WorkloadPolicy(NamedTuple):
    name: str
    uid: str
    generation: int
    created_at: float
    namespaces: Selector = NOTHING
    pods: Selector = NOTHING
    defaults: Defaults = Defaults()
    allow_over_limit: bool = True
    problem: str | None = None  # why its spec cannot be used; it then selects nothing

    def takes_on(self, record: PodRecord) -> bool:
        """Whether Wattshed could do anything with a selected pod. If not, it is left ungated."""
        sized = self.defaults.min_cpu_percent is not None and record.resources.declared_cpu > 0
        marked = bool(record.declared.given) or record.group is not None
        return record.is_job or sized or record.may_preempt or marked

    def layer(self, own: Declared, cpu: float, created_at: float, batch: bool) -> Declared:
        """Its defaults for a pod that has declared `own` and requests `cpu` cores."""
        defaults = self.defaults
        percent = defaults.min_cpu_percent
        min_cpu = round(cpu * percent / 100, 3) if percent and cpu else None
        if not batch:
            return Declared(min_cpu=min_cpu, given=frozenset(["min_cpu"]))
        return Declared(
            due=self._due(own.not_before, created_at),
            duration=defaults.duration,
            min_cpu=min_cpu,
            interruptible=bool(defaults.interruptible),
            given=frozenset(["due", "duration", "min_cpu", "interruptible"]),
        )

    def _due(self, not_before: Moment | None, created_at: float) -> Moment | None:
        """Count from when the job could first be planned, so that a default makes none late."""
        seconds = self.defaults.due
        if seconds is None:
            return None
        start = not_before or Moment(0.0, relative=True)
        if start.at(created_at) < max(created_at, self.created_at):
            start = Moment(max(created_at, self.created_at), relative=False)
        return start._replace(seconds=start.seconds + seconds)


def read_policy(raw: Raw) -> WorkloadPolicy:
    metadata = raw["metadata"]
    created_at = epoch_seconds(metadata["creationTimestamp"])
    policy = WorkloadPolicy(metadata["name"], metadata["uid"], metadata["generation"], created_at)
    try:
        spec = WorkloadPolicySpec.model_validate(raw.get("spec") or {}, extra="ignore")
    except ValidationError as error:
        return policy._replace(problem=f"spec.{first_problem(error)}")
    if "deletionTimestamp" in metadata:
        return policy._replace(problem="it is being deleted")
    return policy._replace(
        namespaces=label_selector(spec.namespace_selector.to_raw()),
        pods=label_selector(spec.pod_selector.to_raw()),
        defaults=spec.defaults,
        allow_over_limit=spec.allow_over_limit,
    )


class Selection:
    """The policies in their order of precedence. Make a new one when they or namespaces change."""

    def __init__(
        self,
        policies: Iterable[WorkloadPolicy],
        namespaces: Mapping[str, Mapping[str, str]],
        operator_namespace: str,
    ) -> None:
        self.policies = sorted(policies, key=_precedence)
        self.spared = (operator_namespace, RELAY_NAMESPACE)
        self._namespaces = namespaces
        self._by_namespace: dict[str, list[WorkloadPolicy]] = {}

    def in_namespace(self, name: str) -> list[WorkloadPolicy]:
        labels = self._namespaces.get(name)
        if labels is None or name.startswith(SYSTEM_PREFIX) or name in self.spared:
            return []
        if name not in self._by_namespace:
            found = [each for each in self.policies if each.namespaces.matches(labels)]
            self._by_namespace[name] = found
        return self._by_namespace[name]

    def selecting(self, record: PodRecord) -> list[WorkloadPolicy]:
        """The first gives the pod its defaults."""
        if not self.policies or record.daemon or record.priority >= CRITICAL_PRIORITY:
            return []
        found = self.in_namespace(record.namespace)
        return [each for each in found if each.pods.matches(record.labels)]

    def taking_on(self, record: PodRecord) -> WorkloadPolicy | None:
        """The policy that has Wattshed act on this pod, if there is one."""
        found = self.selecting(record)
        return found[0] if found and found[0].takes_on(record) else None


def _precedence(policy: WorkloadPolicy) -> tuple[int, str]:
    """Age plays no part, so that a cluster which is rebuilt from Git behaves the same."""
    return -len(policy.namespaces.requirements + policy.pods.requirements), policy.name
