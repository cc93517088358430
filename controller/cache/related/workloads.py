"""Jobs, autoscalers and disruption budgets."""

from collections.abc import Mapping
from typing import NamedTuple

from controller.cache.kinds import controller_of
from controller.cache.limits import bounded_selector
from controller.cache.pod.annotations import is_declaration
from controller.cache.pod.notes import Progress
from controller.kube.resources import Raw
from controller.kube.times import epoch_seconds
from policies.model.constraints import Selector


class Job(NamedTuple):
    uid: str
    created_at: float
    deadline_at: float | None
    cron_job: str | None
    survives_eviction: bool
    single: bool  # it needs one pod to succeed, so each pod carries on from the last
    progress: Mapping[str, Progress]  # by the suffix of its annotation
    annotations: tuple[str, ...]  # of Wattshed's, which do nothing on the Job itself


class Target(NamedTuple):
    """The workload that an autoscaler watches."""

    namespace: str
    kind: str
    name: str


class Budget(NamedTuple):
    selector: Selector
    spares_unready: bool  # a pod that is not Ready may be evicted without spending it


def read_job(raw: Raw) -> Job:
    metadata, spec = raw["metadata"], raw["spec"]
    annotations = metadata.get("annotations") or {}
    created_at, controller = epoch_seconds(metadata["creationTimestamp"]), controller_of(raw)
    deadline_at = None
    if (seconds := spec.get("activeDeadlineSeconds")) is not None:
        started = raw.get("status", {}).get("startTime")
        deadline_at = (epoch_seconds(started) if started else created_at) + seconds
    noted = (key for key in annotations if key.startswith(Progress.key))
    suffixes = (key.removeprefix(Progress.key) for key in noted)
    return Job(
        uid=metadata["uid"],
        created_at=created_at,
        deadline_at=deadline_at,
        cron_job=controller["name"] if controller and controller["kind"] == "CronJob" else None,
        survives_eviction=_ignores_disruption(spec.get("podFailurePolicy") or {}),
        single=(spec.get("completions") or spec.get("parallelism", 1)) == 1,
        progress={each: note for each in suffixes if (note := Progress.among(annotations, each))},
        annotations=tuple(filter(is_declaration, annotations)),
    )


def progress_suffix(job: Job, completion_index: str | None) -> str | None:
    """Where a pod's progress is noted on its Job. None if its successor cannot be told."""
    if completion_index is not None:
        return f"-{completion_index}"
    return "" if job.single else None


def _ignores_disruption(policy: Raw) -> bool:
    """The first rule that matches decides, and a pod that is stopped exits with 137 or 143."""
    for rule in policy.get("rules") or ():
        disrupted = any(
            each["type"] == "DisruptionTarget" and each.get("status", "True") == "True"
            for each in rule.get("onPodConditions") or ()
        )
        if disrupted:
            return bool(rule["action"] == "Ignore")
        if (codes := rule.get("onExitCodes")) and rule["action"] != "Ignore":
            wanted = codes["operator"] == "In"
            if any((code in codes["values"]) == wanted for code in (137, 143)):
                return False
    return False


def read_horizontal_autoscaler(raw: Raw) -> Target | None:
    """None unless it scales on CPU use as a share of the request."""
    for metric in raw["spec"].get("metrics") or ():
        source = metric.get("resource") or metric.get("containerResource") or {}
        if source.get("name") == "cpu" and source["target"].get("averageUtilization") is not None:
            return _target(raw, raw["spec"]["scaleTargetRef"])
    return None


def read_vertical_autoscaler(raw: Raw) -> Target | None:
    """None if it only recommends."""
    spec = raw.get("spec") or {}
    if (spec.get("updatePolicy") or {}).get("updateMode") == "Off" or not spec.get("targetRef"):
        return None
    return _target(raw, spec["targetRef"])


def _target(raw: Raw, reference: Raw) -> Target:
    return Target(raw["metadata"]["namespace"], reference["kind"], reference["name"])


def read_budget(raw: Raw) -> Budget:
    spec, status = raw["spec"], raw.get("status") or {}
    healthy = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    always = spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return Budget(bounded_selector(spec.get("selector")), always or healthy)


def disruptions_allowed(raw: Raw) -> int:
    """The API server refuses evictions while a budget's status lags behind its spec."""
    status = raw.get("status") or {}
    if status.get("observedGeneration", 0) < raw["metadata"].get("generation", 0):
        return 0
    return int(status.get("disruptionsAllowed", 0))
