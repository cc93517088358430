"""A gang starts and stops whole, and no hold loses a run.

Several pods cannot be written at once, and an operator can die between two of them. So a gang
counts as run in part only if the operator went on to later pods, and a member ran to its end.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

LOST_AFTER = "chaos.wattshed.dev/lost-after"  # a start this many seconds after creation is too late


@dataclass(frozen=True)
class Part:
    """What a pod is to its workload."""

    gang: str | None
    waits: bool  # for Wattshed
    held_too_long: bool


def read_part(raw):
    metadata = raw["metadata"]
    annotations = metadata.get("annotations", {})
    in_gang = annotations.get("wattshed.dev/gang") == "true"
    conditions = {each["type"]: each for each in raw["status"].get("conditions", ())}
    too_long = False
    if LOST_AFTER in annotations and "wattshed.dev/planned" in conditions:
        reasons = {each.get("reason") for each in conditions.values()}
        start = json.loads(conditions["wattshed.dev/planned"]["message"]).get("at") or 0
        delay = start - datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
        too_long = "WaitingForGreenPower" in reasons and delay > float(annotations[LOST_AFTER])
    spec = raw["spec"]
    unbound = spec["schedulerName"] == "wattshed" and "nodeName" not in spec
    waits = unbound or "schedulingGates" in spec
    return Part(metadata["labels"]["job-name"] if in_gang else None, waits, too_long)


@dataclass
class _Gang:
    members: dict = field(default_factory=dict)  # by uid
    behind: dict = field(default_factory=dict)  # by uid: since when, and what has yet to happen


def harm_to_workloads(changes, seen):
    """Yields each violation, and counts in `seen` what could have been one."""
    gangs, pods, created = defaultdict(_Gang), {}, {}
    newest_started = 0  # the revision at which the newest of all started pods was created
    for revision, uid, pod in changes:
        old = pods.pop(uid, None)
        if not hasattr(pod or old, "part"):
            continue
        if pod is not None:
            pods[uid] = pod
            created.setdefault(uid, revision)
            if old and _waits(old) and not _waits(pod) and pod.alive:
                newest_started = max(newest_started, created[uid])
            if pod.part.held_too_long and not (old and old.part.held_too_long):
                yield f"at {revision}: {pod.name} was held so long that its run would be lost"
        if name := (pod or old).part.gang:
            gang = gangs[name]
            if pod and pod.phase == "Succeeded" and old and old.alive:
                for other, (since, what) in gang.behind.items():
                    if since < newest_started:
                        left = gang.members[other].name
                        yield f"at {revision}: {pod.name} ran to its end, but {left} was not {what}"
            _follow(gang, revision, uid, old, pod, seen)


def _follow(gang, revision, uid, old, pod, seen):
    if pod is None or not pod.alive:
        gang.members.pop(uid, None)
        gang.behind.pop(uid, None)
        return
    gang.members[uid] = pod
    for what, done, due in (("started", _has_started, _waits), ("paused", _is_paused, _runs)):
        if old is None or done(old) or not done(pod):
            continue
        if gang.behind.pop(uid, None) is None:
            seen[f"gangs {what}"] += 1
        for other, member in gang.members.items():
            if due(member):
                gang.behind.setdefault(other, (revision, what))


def _waits(pod):
    return pod.part.waits


def _has_started(pod):
    return not _waits(pod)


def _is_paused(pod):
    return pod.evicted


def _runs(pod):
    return pod.node is not None and not pod.evicted
