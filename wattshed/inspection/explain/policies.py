"""Naming the WorkloadPolicy behind a pod's settings."""

from controller.api.base import format_duration
from controller.cache.describe import own_settings
from controller.cache.pod.notes import GATED_BY
from controller.cache.reader import Reader
from controller.cache.related.policies import WorkloadPolicy
from controller.kube.resources import Raw
from policies.model.pod import Pod
from policies.model.wording import some
from wattshed.inspection.explain.explanation import Explanation

NEVER_RESIZED = "; never resized"


def from_policy(reader: Reader, pod: Pod) -> dict[str, str]:
    """The defaults that are in force for the pod, by the annotation that each stands in for."""
    record = reader.records[pod.key]
    if not (policies := reader.related.selection.selecting(record)):
        return {}
    own, defaults = own_settings(record, reader.related), policies[0].defaults
    found = {}
    if defaults.due and pod.due_at and "due" not in own.given:
        found["due"] = format_duration(defaults.due)
    if defaults.duration and pod.is_batch and not ("duration" in own.given or own.phases):
        found["duration"] = format_duration(defaults.duration)
    if pod.min_cpu is not None and "min_cpu" not in own.given:
        found["min-cpu"] = f"{defaults.min_cpu_percent}%"
    if pod.interruptible and "interruptible" not in own.given:
        found["interruptible"] = "true"
    return found


def name_policy(told: Explanation, raw: Raw, reader: Reader, pod: Pod) -> None:
    policies = reader.related.selection.selecting(reader.records[pod.key])
    if policies:
        told.facts["Policy"] = _what_they_give(policies, from_policy(reader, pod))
    elif name := (raw["metadata"].get("annotations") or {}).get(GATED_BY):
        # The caller may not read it, or it has gone. So claim nothing that it may have decided.
        if pod.estimate_seconds is None:
            told.facts.pop("Run time", None)
        told.facts["CPU"] = told.facts["CPU"].removesuffix(NEVER_RESIZED)
        told.facts["Policy"] = f"WorkloadPolicy {name} gave it the gate"


def _what_they_give(policies: list[WorkloadPolicy], defaults: dict[str, str]) -> str:
    settings = ", ".join(f"{name} {value}" for name, value in defaults.items())
    text = f"WorkloadPolicy {policies[0].name} gives it {settings or 'no default'}"
    if policies[1:]:
        text += f", and outranks {some([each.name for each in policies[1:]])}"
    if strict := [each.name for each in policies if not each.allow_over_limit]:
        text += f"; by {some(strict)}, run-now does not pass a grid limit"
    return text
