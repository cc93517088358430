"""Jobs, CronJobs, autoscalers and disruption budgets."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from controller.cache.kinds import controller_of
from controller.cache.limits import bounded_selector
from controller.cache.pod.annotations import PREFIX, Declared, read_annotations
from controller.cache.pod.notes import Progress
from controller.kube.resources import Raw
from controller.kube.times import epoch_seconds
from policies.model.constraints import Selector
from policies.model.workloads import MAX_GANG_PODS, runs_after

SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp"


class Job(NamedTuple):
    uid: str
    created_at: float
    released_at: float | None  # its creation, or when it was last resumed. None while suspended
    deadline_seconds: float | None
    deadline_from: float | None  # likewise None while it is suspended
    cron_job: str | None
    scheduled_at: float
    survives_eviction: bool
    retries: bool  # it may count an eviction as a failure, but could bear one for each of its pods
    single: bool  # it needs one pod to succeed, so each pod carries on from the last
    runs_after: float  # see Pod
    width: int  # the pods that it runs at once from here on
    retired: int  # how many fewer those are than at first, as it nears its end
    progress: Mapping[str, Progress]  # by the suffix of its annotation
    declared: Declared


class CronJob(NamedTuple):
    schedule: str
    zone: str | None
    overlaps: bool  # a run that is still there when the next is due costs neither of them
    declared: Declared


class Target(NamedTuple):
    """The workload that an autoscaler watches."""

    namespace: str
    kind: str
    name: str


class Budget(NamedTuple):
    selector: Selector
    spares_unready: bool  # a pod that is not Ready may be evicted without spending it


def read_job(raw: Raw) -> Job:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    annotations = metadata.get("annotations") or {}
    created_at, controller = epoch_seconds(metadata["creationTimestamp"]), controller_of(raw)
    noted = (key for key in annotations if key.startswith(Progress.key))
    suffixes = (key.removeprefix(Progress.key) for key in noted)
    parallelism = spec.get("parallelism", 1)
    completions = spec.get("completions") or parallelism
    unfinished = completions - _finished(status) if spec.get("completions") else parallelism
    # No gang is larger, and a wider Job's pods need not be read again whenever one of them ends.
    widest = min(parallelism, completions, MAX_GANG_PODS + 1)
    width = max(min(widest, unfinished), 1)
    started_at = epoch_seconds(status["startTime"]) if "startTime" in status else created_at
    suspension = next((c for c in status.get("conditions") or () if c["type"] == "Suspended"), None)
    suspended = spec.get("suspend") or (suspension is not None and suspension["status"] == "True")
    deadline_seconds = spec.get("activeDeadlineSeconds")
    return Job(
        uid=metadata["uid"],
        created_at=created_at,
        released_at=None if suspended else started_at if suspension else created_at,
        deadline_seconds=deadline_seconds,
        deadline_from=None if suspended or deadline_seconds is None else started_at,
        cron_job=controller["name"] if controller and controller["kind"] == "CronJob" else None,
        scheduled_at=_scheduled_at(annotations, created_at),
        survives_eviction=_ignores_disruption(spec.get("podFailurePolicy") or {}),
        retries=_has_retries(spec, status, parallelism),
        single=completions == 1,
        runs_after=runs_after(unfinished, parallelism),
        width=width,
        retired=max(widest - width, 0),
        progress={each: note for each in suffixes if (note := Progress.among(annotations, each))},
        declared=_declared(annotations),
    )


def read_cron_job(raw: Raw) -> CronJob:
    spec = raw["spec"]
    return CronJob(
        schedule=spec["schedule"].strip(),
        zone=spec.get("timeZone"),
        overlaps=spec.get("concurrencyPolicy", "Allow") == "Allow" or bool(spec.get("suspend")),
        declared=_declared(raw["metadata"].get("annotations") or {}),
    )


def indexes(intervals: str) -> Iterator[range]:
    """From a list in a Job's status, such as "1,3-5"."""
    for interval in filter(None, intervals.split(",")):
        first, _, last = interval.partition("-")
        yield range(int(first), int(last or first) + 1)


def _finished(status: Raw) -> int:
    uncounted = (status.get("uncountedTerminatedPods") or {}).get("succeeded") or ()
    # An Indexed Job counts an index at once, while its pod is still listed as uncounted.
    succeeded = status.get("succeeded", 0) + (0 if "completedIndexes" in status else len(uncounted))
    return int(succeeded + sum(map(len, indexes(status.get("failedIndexes") or ""))))


def _scheduled_at(annotations: Mapping[str, str], created_at: float) -> float:
    try:
        return min(epoch_seconds(annotations[SCHEDULED_AT]), created_at)
    except (KeyError, ValueError):
        return created_at


def _declared(annotations: Mapping[str, str]) -> Declared:
    ours = (key for key in annotations if key.startswith(PREFIX))
    return read_annotations({k: annotations[k] for k in ours if not k.startswith(Progress.key)})


def progress_suffix(job: Job, completion_index: str | None) -> str | None:
    """Where a pod's progress is noted on its Job. None if its successor cannot be told."""
    if completion_index is not None:
        return f"-{completion_index}"
    return "" if job.single else None


def _has_retries(spec: Raw, status: Raw, pods: int) -> bool:
    if "podFailurePolicy" in spec:
        return _ignores_disruption(spec["podFailurePolicy"])
    failed = status.get("failed", 0)
    if "backoffLimitPerIndex" in spec:
        return bool(failed < spec["backoffLimitPerIndex"])
    return bool(failed + pods <= spec.get("backoffLimit", 6))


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
