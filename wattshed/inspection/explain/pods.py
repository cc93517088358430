"""Why a pod is waiting, throttled or running."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from controller.api.decisions import PlannedStart
from controller.api.status import CurtailmentStatus
from controller.cache.pod.annotations import PREFIX, RUN_NOW
from controller.cache.pod.notes import GATE, Planned
from controller.cache.pod.record import PodRecord
from controller.kube.client import Api
from controller.kube.resources import NODES, Raw, key_of
from controller.nodepower.machine import read_machine
from policies.framework.disruption import why_pinned
from policies.model.actions import Wait
from policies.model.envelope import Precedence
from policies.model.pod import Control, Pod
from policies.model.reasons import Why
from policies.model.wording import cores
from wattshed.inspection.envelopes import StoredEnvelope, owner_of
from wattshed.inspection.explain.context import ExplainContext, envelope_fact
from wattshed.inspection.explain.drivers import name_failing_drivers
from wattshed.inspection.explain.explanation import Explanation, events_of
from wattshed.inspection.explain.policies import NEVER_RESIZED, from_policy, name_policy
from wattshed.inspection.explain.workloads import NO_GANG, advise_on_gang, whole_job, workload_facts
from wattshed.inspection.objects import if_allowed, read_pods
from wattshed.terminal.wording import length, sentence, watts, when

WAITS: dict[str, str] = {
    Wait.GREEN_POWER: "is waiting for green power",
    Wait.ENVELOPE: "is waiting for room in the power envelope",
    Wait.RELEASE: "is waiting for its release time",
    Wait.NODE: "is waiting for a node",
    Wait.GANG: "is waiting for the rest of its gang",
    Wait.UNSCHEDULABLE: "fits no node",
}
RESIZES = ("Throttled", "Resized")
SIZINGS = {each.name for each in (Why.EXPECTED_USE, Why.PLANNED_SIZE, Why.LENDS_CORES)}
SOON_SECONDS = 300.0  # load is shed for a curtailment about this long before it, at most
COOL_IT = "Improve the cooling, or raise thermal.maxCelsius in the envelope."
# By the operator's message: what ends the wait, and what to do about it.
NODE_WAITS: dict[str, tuple[str, str]] = {
    Why.NODE_ASLEEP(): (
        "that node is Ready.",
        "Raise nodePower.spare in the envelope, so that pods need not wait for a boot.",
    ),
    Why.NO_COOL_NODE(): ("a node has cooled down, or another is Ready.", COOL_IT),
    Why.NO_IDLE_CORES(): ("other work ends. Until then it would slow the rest.", "Add a node."),
}


@dataclass(frozen=True)
class _PodCase:
    raw: Raw
    record: PodRecord
    pod: Pod
    envelope: StoredEnvelope | None
    start: PlannedStart | None
    context: ExplainContext
    told: Explanation
    from_policy: Mapping[str, str]
    job: str | None = None  # if it has other pods too

    def annotate(self, change: str) -> str:
        if self.job and change.partition("=")[0] not in self.annotations:
            target = f"job/{self.job}", "-n", self.pod.namespace
            return self.context.commands.kubectl("annotate", *target, "--overwrite", change)
        target = f"pod/{self.told.name}", "-n", self.pod.namespace
        overwrite = ["--overwrite"] if change.partition("=")[0] in self.annotations else []
        return self.context.commands.kubectl("annotate", *target, *overwrite, change)

    @property
    def annotations(self) -> dict[str, str]:
        return self.raw["metadata"].get("annotations") or {}

    def last_said(self, *reasons: str) -> list[str]:
        said = [each.message for each in self.told.events if each.reason in reasons]
        return [sentence(message) for message in said[-1:]]


async def explain_pod(api: Api, raw: Raw, context: ExplainContext) -> Explanation:
    key, reader = key_of(raw), await read_pods(api, [raw], context.operator_namespace)
    record, pod = reader.records[key], reader.describe(key)
    node = await if_allowed(api.find(NODES.path(pod.node)), None) if pod.node else None
    envelope = _envelope_of(pod, node, context)
    decisions = context.decisions.get(envelope.name) if envelope else None
    start = (
        next((each for each in decisions.starts if each.pod == key), None) if decisions else None
    )
    told = Explanation(
        kind="Pod",
        name=raw["metadata"]["name"],
        namespace=pod.namespace,
        envelope=envelope.name if envelope else None,
        warnings=[*context.warnings, *map(sentence, reader.problems(key))],
        events=await events_of(api, "Pod", raw),
    )
    defaults, job = from_policy(reader, pod), whole_job(reader, pod)
    case = _PodCase(raw, record, pod, envelope, start, context, told, defaults, job)
    if record.outcome:
        _ended(case)
    elif record.terminating:
        told.finds("Terminating", "is being deleted", *case.last_said("Paused", "Evicted"))
    elif record.node:
        _running(case)
        _name_cap(case, node)
    else:
        _pending(case)
    await name_failing_drivers(api, told, context.commands)
    _add_facts(case)
    if not record.outcome:
        told.facts |= workload_facts(reader, pod)
    name_policy(told, raw, reader, pod)
    if decisions and key in decisions.at_risk and not record.outcome:
        told.warnings.append(sentence(f"it may be late: {decisions.at_risk[key]}"))
    return told


def _envelope_of(pod: Pod, node: Raw | None, context: ExplainContext) -> StoredEnvelope | None:
    envelopes = context.envelopes or []
    if pod.node:
        return owner_of(node["metadata"].get("labels") or {}, envelopes) if node else None
    for each in envelopes:
        decisions = context.decisions.get(each.name)
        planned = (one.pod for one in decisions.starts) if decisions else ()
        if decisions and pod.key in (*decisions.at_risk, *decisions.unpowered, *planned):
            return each
    return envelopes[0] if len(envelopes) == 1 and pod.control is not Control.NONE else None


def _pending(case: _PodCase) -> None:
    record, told = case.record, case.told
    if foreign := [gate for gate in record.gates if gate != GATE]:
        why = f"Wattshed looks at it only once {', '.join(foreign)} is lifted."
        told.finds("Gated", "is held by another controller's scheduling gate", why)
    elif record.control is not Control.BIND and GATE not in record.gates:
        _with_its_own_scheduler(case)
    elif record.waiting is None:
        why = "Wattshed has given no reason yet. For a new job that takes until the next plan."
        told.finds("Undecided", "is pending", why)
    else:
        cause, message = record.waiting
        told.finds(cause, WAITS.get(cause, "is pending"), sentence(message))
        _held(case, cause, message)


def _with_its_own_scheduler(case: _PodCase) -> None:
    scheduler = case.raw["spec"]["schedulerName"]
    why = case.last_said("GateLifted") or ["It has not opted in, so Wattshed does not hold it."]
    why += [
        sentence(f"{scheduler} says: {each['message']}")
        for each in case.raw["status"].get("conditions") or ()
        if each["type"] == "PodScheduled" and each.get("message")
    ]
    if _is_denied_a_node(case):
        case.told.finds(Wait.ENVELOPE, WAITS[Wait.ENVELOPE], sentence(Why.NO_NODE_WOKEN()), *why)
        case.told.lasts("there is more power, or other work ends.")
        _advise_on_envelope(case)
        return
    case.told.finds("WithAnotherScheduler", f"is waiting for {scheduler}", *why)
    case.told.lasts("it is bound. If it fits a node that is off, Wattshed powers that on.")


def _is_denied_a_node(case: _PodCase) -> bool:
    """As the operator has published, or for a caller who may not read that, as it last said."""
    if published := case.context.decisions.values():
        return any(case.pod.key in each.unpowered for each in published)
    return [each.why for each in case.told.events[-1:]] == [Why.NO_NODE_WOKEN.name]


def _held(case: _PodCase, cause: str, message: str) -> None:
    pod, told, start = case.pod, case.told, case.start
    planned = start.at.timestamp() if start and start.at else None
    if start is None and (noted := Planned.on(case.raw)):
        planned = noted.at
    if cause == Wait.UNSCHEDULABLE:
        told.lasts("a node has room for it. Power is not the cause.")
        told.advise("Lower its requests, loosen its placement rules, or add or uncordon a node.")
        if pod.gang:
            told.advise(NO_GANG)
        return
    if cause == Wait.GANG:
        advise_on_gang(told)
        return
    if cause == Wait.NODE:
        own = message.partition(";")[0]  # without what follows for a gang
        outlook, advice = NODE_WAITS.get(own, NODE_WAITS[Why.NODE_ASLEEP()])
        told.lasts(outlook)
        told.advise(advice)
        return
    if cause == Wait.RELEASE:
        told.lasts("when it may first start.", pod.not_before)
    elif planned and planned > time.time():
        told.lasts("as planned. The plan follows the forecast, so this may move.", planned)
    elif message.startswith(Why.WOULD_RAISE_PEAK()):
        told.lasts("other work ends, or its due date needs it to start.")
        cause = Wait.GREEN_POWER  # the same frees it, and no limit is in its way
    elif cause == Wait.ENVELOPE and (window := _curtailment(case)):
        told.lasts(f"there is more power, or {window.name} ends.", window.until.timestamp())
    elif cause == Wait.ENVELOPE:
        told.lasts("there is more power, or other work ends.")
    _advise_on_hold(case, cause)


def _advise_on_hold(case: _PodCase, cause: str) -> None:
    pod, told = case.pod, case.told
    passes = pod.allow_over_limit and _curtailment(case) is None
    if not pod.run_now and (passes or cause != Wait.ENVELOPE):
        effect = "whatever the plan and the envelope" if cause == Wait.ENVELOPE else "on any power"
        effect += "" if passes else " within the grid limit"
        told.advise(f"Start it now, {effect}:", case.annotate(f"{RUN_NOW}=true"))
    if cause == Wait.GREEN_POWER and pod.due_at:
        told.advise(f"Give it an earlier {PREFIX}due, and the plan moves it up as far as need be.")
    if cause == Wait.ENVELOPE:
        _advise_on_envelope(case)


def _running(case: _PodCase) -> None:
    pod, told = case.pod, case.told
    if pod.control is Control.NONE:
        why = ["It has not opted in, so Wattshed counts its power but never holds or resizes it."]
        told.finds("NotOptedIn", f"is running on {pod.node}", *why)
        told.advise(f"Select it with a WorkloadPolicy, or give its template the gate {GATE}.")
    elif pod.throttled or pod.resized_request is not None:
        _resized(case)
    else:
        why = case.last_said("Scheduled", "GateLifted") + case.last_said("WouldHold")
        told.finds("Running", f"is running on {pod.node}", *why)
    if pod.control is not Control.NONE and pod.is_batch and pod.estimate_seconds:
        left = pod.estimate_seconds - pod.work_done(now := time.time())
        if left > 0 and pod.speed:
            told.facts["Ends"] = f"about {when(now + left / pod.speed)} at its present speed"


def _name_cap(case: _PodCase, node: Raw | None) -> None:
    if node and (cap := read_machine(node).cap) and cap.watts:
        case.told.why.append(sentence(f"its node runs more slowly: {cap.reason}"))
        case.told.advise(
            "Ask why:", case.context.commands.wattshed("explain", f"node/{case.pod.node}")
        )
        case.told.facts.pop("Ends", None)  # its speed is known only to the operator


def _resized(case: _PodCase) -> None:
    pod, told = case.pod, case.told
    by_policy = "min-cpu" in case.from_policy or pod.min_cpu is None
    consent = (
        "A WorkloadPolicy allows that"
        if by_policy
        else f"It consented to that with {PREFIX}min-cpu"
    )
    why = case.last_said(*RESIZES) or [f"{consent}."]
    # A Guaranteed pod's limit follows its request down, which is sizing and no lack of power.
    unlimited = case.envelope is not None and case.envelope.status.envelope_watts is None
    last = next((each.why for each in told.events[::-1] if each.reason in RESIZES), None)
    sized = pod.guaranteed and (unlimited or last in SIZINGS)
    throttled = f"is throttled to {cores(pod.cpu_limit)} on {pod.node}"
    if pod.throttled and last == Why.OVER_CEILING.name:
        told.finds("Throttled", throttled, *why)
        told.lasts("its node has cooled down.")
        told.advise(COOL_IT)
    elif pod.throttled and not sized:
        told.finds("Throttled", throttled, *why)
        told.lasts("the envelope has room for it again. The limit is then lifted at once.")
        _advise_on_envelope(case)
    else:
        summary = f"is running on {pod.node} with its request lowered to {cores(pod.cpu_request)}"
        told.finds("RightSized", summary, *why)
        told.lasts("it uses more. The request follows its use, up to what it declared.")
    if by_policy:
        told.advise(f"In its template, set {PREFIX}min-cpu, which outranks the policy's floor.")
    else:
        told.advise(f"In its template, raise {PREFIX}min-cpu, or remove it to rule out resizing.")


def _curtailment(case: _PodCase) -> CurtailmentStatus | None:
    """The first that is under way, or that the pod would run into if it started now."""
    windows = case.envelope.status.curtailments if case.envelope else None
    now, pod = time.time(), case.pod
    ends = now + max(0.0 if pod.interruptible else pod.estimate_seconds or 3600.0, SOON_SECONDS)
    return next(
        (it for it in windows or () if it.start.timestamp() < ends and now < it.until.timestamp()),
        None,
    )


def _advise_on_envelope(case: _PodCase) -> None:
    spec = case.envelope.spec if case.envelope else None
    if window := _curtailment(case):
        limit = f"{watts(window.limit_watts)} until {when(window.until.timestamp())}"
        case.told.facts["Curtailment"] = f"{window.name}, to {limit}; run-now does not pass it"
    if case.envelope is None or spec is None or spec.grid.limit_watts is None:
        return
    name = case.envelope.name
    case.told.advise(f"Raise grid.limitWatts of {name} from {spec.grid.limit_watts:g}.")
    if case.pod.due_at and spec.precedence is Precedence.LIMIT:
        change = f'{{"precedence":"{Precedence.DUE_DATE}"}}'
        command = case.context.commands.patch_envelope(name, change)
        case.told.advise("If the grid limit may be exceeded, let due dates come first:", command)


def _ended(case: _PodCase) -> None:
    outcome, due_at = case.record.outcome, case.pod.final_due_at
    assert outcome is not None
    at = f" at {when(outcome.at)}" if outcome.at else ""
    if not outcome.succeeded:
        why = case.last_said("Paused", "Evicted") or ([outcome.reason] if outcome.reason else [])
        case.told.finds("Failed", f"failed{at}", *why)
    elif outcome.at and due_at:
        margin = (
            f"{length(abs(due_at - outcome.at))} {'before' if outcome.at <= due_at else 'after'}"
        )
        case.told.finds("Succeeded", f"finished{at}, {margin} it was due")
    else:
        case.told.finds("Succeeded", f"finished{at}")


def _add_facts(case: _PodCase) -> None:
    pod, facts, ended = case.pod, case.told.facts, case.record.outcome is not None
    if pod.final_due_at:
        facts["Due"] = when(pod.final_due_at)
    if pod.is_batch and pod.control is not Control.NONE:
        estimate = pod.estimate_seconds
        facts["Run time"] = f"{length(estimate)}, as declared" if estimate else "not declared"
        if pod.work_seconds and not ended:
            facts["Run time"] += f"; {length(pod.work_done(time.time()))} of work is done"
    facts["CPU"] = _cpu(pod)
    if pod.node and not (ended or pod.daemon):
        pinned = why_pinned(pod)
        free = "may be paused and resumed" if pod.is_batch else "may be evicted to empty its node"
        free += ", but only with its whole gang" if pod.gang else ""
        facts["Moving"] = f"never moved, as it{pinned.removeprefix(pod.key)}" if pinned else free
    if case.envelope and not ended:
        facts["Envelope"] = envelope_fact(case.envelope)


def _cpu(pod: Pod) -> str:
    text = f"requests {cores(pod.cpu_request)}"
    if pod.resized_request is not None:
        text += f" (declared {cores(pod.cpu)})"
    if math.isfinite(pod.cpu_limit):
        text += f", limited to {cores(pod.cpu_limit)}"
    if pod.throttled:
        declared = pod.declared_limit
        text += f" (declared {cores(declared) if math.isfinite(declared) else 'no limit'})"
    if pod.min_cpu is not None:
        return f"{text}; may go down to {cores(pod.min_cpu)}"
    return text if pod.throttled or pod.resized_request is not None else text + NEVER_RESIZED
