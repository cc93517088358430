"""What a pod's Job, CronJob and gang add to its explanation, and a Job that has no pods."""

import math

from controller.cache.describe import cron_job_of, job_of
from controller.cache.pod.annotations import PREFIX, RUN_NOW
from controller.cache.reader import Reader
from controller.cache.related.timing import next_run_at
from controller.errors import UserError
from controller.kube.client import Api
from controller.kube.resources import Raw
from policies.model.actions import Wait
from policies.model.pod import Pod
from policies.model.wording import count
from wattshed.inspection.explain.context import ExplainContext
from wattshed.inspection.explain.explanation import Explanation, events_of
from wattshed.terminal.wording import sentence, when

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
NO_GANG = f'If the pods of its gang do not need each other, annotate them {PREFIX}gang: "false".'


def workload_facts(reader: Reader, pod: Pod) -> dict[str, str]:
    record, facts = reader.records[pod.key], {}
    job, cron_job = job_of(record, reader.related), cron_job_of(record, reader.related)
    if pod.runs_after:
        facts["Job"] = f"has {count(math.ceil(pod.runs_after), 'more wave')} after this pod's"
    if job and job.deadline_from is not None and job.deadline_seconds is not None:
        facts["Deadline"] = f"the Job fails at {when(job.deadline_from + job.deadline_seconds)}"
    if pod.due_at and (next_run := next_run_at(job, cron_job)) < (pod.final_due_at or 0):
        facts["Next run"] = f"{when(next_run)}; ending before then, it costs its CronJob no run"
    if pod.due_at and pod.due_at != pod.final_due_at:
        facts["Planned for"] = f"this pod ending by {when(pod.due_at)}"
    if gang := pod.gang:
        _, kind, name = gang.name.split("/", 2)
        members = count(gang.size, "pod") if gang.counted else "all pods"
        facts["Gang"] = f"{members} of {kind} {name} start and stop together"
    return facts


def whole_job(reader: Reader, pod: Pod) -> str | None:
    """The name of the pod's Job, if that has other pods which a change should reach too."""
    record = reader.records[pod.key]
    job = job_of(record, reader.related)
    return record.owner.name if record.owner and job and not job.single else None


def advise_on_gang(told: Explanation) -> None:
    told.lasts("the other pods of its gang have been created.")
    told.advise("Look in the Events of its owner for why they are missing, such as a quota.")
    told.advise(NO_GANG)


async def explain_podless_job(api: Api, raw: Raw, context: ExplainContext) -> Explanation:
    name, namespace = raw["metadata"]["name"], raw["metadata"]["namespace"]
    if not raw["spec"].get("suspend"):
        raise UserError(f"job {name!r} has no pods; see kubectl describe job")
    events = await events_of(api, "Job", raw)
    told = Explanation(
        kind="Job", name=name, namespace=namespace, warnings=context.warnings, events=events
    )
    target, kubectl = (f"job/{name}", "-n", namespace), context.commands.kubectl
    if QUEUE_LABEL not in (raw["metadata"].get("labels") or {}):
        told.finds("Suspended", "is suspended", "It has no pods, so there is nothing to plan yet.")
        told.lasts(f"it is resumed. A relative {PREFIX}due counts from then.")
        resume = "--type=merge", "-p", '{"spec":{"suspend":false}}'
        told.advise("Resume it:", kubectl("patch", *target, *resume))
        return told
    said = [each for each in events if not each.warning][-1:]
    if said and said[0].reason in set(Wait):
        told.finds(said[0].reason, "is held in Kueue by Wattshed", sentence(said[0].message))
        told.advise("Start it now:", kubectl("annotate", *target, "--overwrite", f"{RUN_NOW}=true"))
    else:
        why = "The status of its Workload says whether for quota or for an admission check."
        told.finds("Suspended", "is waiting in Kueue", why)
    told.lasts("Kueue admits it.")
    return told
