"""Why a node is still on, is off, or is on its way."""

import time
from dataclasses import dataclass

from controller.api.decisions import Decisions
from controller.kube.client import Api
from controller.kube.resources import PODS, Raw
from controller.nodepower.assignment import Assignment
from controller.nodepower.machine import (
    DO_NOT_DISRUPT,
    MAINTENANCE_ANNOTATION,
    SCALE_DOWN_DISABLED,
    Machine,
    read_machine,
)
from controller.nodepower.marks import (
    KEEP_ON_ANNOTATION,
    SKIP_REMEDIATION,
    why_storage_pod,
)
from controller.nodepower.record import Step
from policies.framework.disruption import why_protected
from policies.model.cluster import Cluster
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.wording import cores, count, some
from wattshed.inspection.envelopes import StoredEnvelope, owner_of
from wattshed.inspection.explain.context import ExplainContext, envelope_fact
from wattshed.inspection.explain.explanation import Explanation, events_of
from wattshed.inspection.objects import powered_node, read_assignments, read_pods
from wattshed.terminal.wording import length, sentence, watts, when

MOST_BLOCKERS = 3
# By the reason for which a node is needed for a while: what ends that.
NEEDS = {
    Why.ROLLOUT: "Follow the rollout with kubectl rollout status; the node is let go when it ends.",
    Why.HALTS_ROLLOUT: "Find out why that pod is not available, or run kubectl rollout undo.",
    Why.WAKE_ASKED: "End that early with wattshed wake --cancel.",
    Why.OFF_TOO_LONG: "Raise nodePower.maxOff in its envelope.",
    Why.HOLDS_REBOOT_LOCK: "Wait for kured to reboot it, or read the log of kured's pod there.",
    Why.BEING_UPGRADED: "Wait for that Job to end.",
}
# By the reason for which a node is on, or off: what to do about it.
ADVICE = {
    **NEEDS,
    Why.MIN_ON: "Lower nodePower.minOn in its envelope.",
    Why.SPARE: "Lower nodePower.spare in its envelope.",
    Why.IDLE_TOO_BRIEFLY: "Shorten nodePower.idleAfter in its envelope.",
    Why.CYCLES_USED: "Raise nodePower.maxCyclesPerDay in its envelope.",
    Why.DRAIN_BUDGET: "Raise nodePower.maxDrainingPercent in its envelope.",
    Why.NO_PROFILE: "Apply a NodePowerProfile that selects it and has a driver.",
    Why.NO_DRIVER: "Add a driver to its NodePowerProfile.",
    Why.NO_ADDRESS: "Give it a valid address in its NodePowerProfile's driver.",
    Why.SHARED_ADDRESS: "Give it an address of its own in its NodePowerProfile's driver.",
    Why.TWO_PROFILES: "Make one profile's nodeSelector more specific.",
    Why.RUNS_OPERATOR: "Run the operator on a control-plane node.",
    Why.DISRUPTION_BUDGET: "Give that workload another replica, or loosen its PodDisruptionBudget.",
    Why.NOT_INTERRUPTIBLE: "Annotate jobs that checkpoint with wattshed.dev/interruptible.",
    Why.LOCAL_STORAGE: "Annotate that pod cluster-autoscaler.kubernetes.io/safe-to-evict=true "
    "if its data may be lost.",
    Why.NO_CONTROLLER: "Run that pod from a Deployment, so that it can be moved.",
    Why.REPLICA_MISSING: "Find out why another replica of that service is not Ready.",
    Why.NO_DEVICE: "Check its device plugin and driver.",
    Why.FEWER_DEVICES: "Check its devices.",
    Why.STILL_TAINTED: "Check the agent that should lift that taint.",
    Why.NOWHERE_TO_GO: "Make room on another node, or loosen that pod's placement rules.",
    Why.NO_POWER_TO_WAKE: "Raise grid.limitWatts in its envelope, or wait for renewable power.",
    Why.BOOT_BUDGET: "Raise nodePower.maxBooting in its envelope.",
}


@dataclass(frozen=True)
class _NodeCase:
    machine: Machine
    node: Node
    assignment: Assignment
    tenants: list[Pod]  # all but its daemons
    blockers: list[Reason]  # why some of those cannot be evicted
    envelope: StoredEnvelope | None
    context: ExplainContext
    told: Explanation

    def annotate(self, change: str) -> str:
        overwrite = [] if change.endswith("-") else ["--overwrite"]
        return self.context.commands.kubectl(
            "annotate", f"node/{self.node.name}", *overwrite, change
        )

    @property
    def decisions(self) -> Decisions | None:
        return self.context.decisions.get(self.envelope.name) if self.envelope else None

    def listed(self, field: str) -> str | None:
        """Its reason in `kept_on`, `kept_off` or `would_be_off` of the published decisions."""
        by_reason: dict[str, tuple[str, ...]] = getattr(self.decisions, field, {})
        return next((why for why, nodes in by_reason.items() if self.node.name in nodes), None)

    def why_name(self, listed: str | None) -> str | None:
        return self.decisions.whys.get(listed or "") if self.decisions else None


async def explain_node(api: Api, raw: Raw, context: ExplainContext) -> Explanation:
    machine, assignments = read_machine(raw), await read_assignments(api)
    here = f"spec.nodeName={machine.name},status.phase!=Succeeded,status.phase!=Failed"
    pods = await api.items(PODS.path(), {"fieldSelector": here})
    reader = await read_pods(api, pods, context.operator_namespace)
    tenants = [pod for pod in map(reader.describe, reader.records) if not pod.daemon]
    storage = (why_storage_pod(key, pod.labels) for key, pod in reader.records.items())
    budgets = Cluster()
    budgets.disruptions_allowed = reader.disruptions_allowed
    envelope = owner_of(machine.labels, context.envelopes or ())
    told = Explanation(
        kind="Node",
        name=machine.name,
        envelope=envelope.name if envelope else None,
        warnings=context.warnings,
        events=await events_of(api, "Node", raw),
    )
    case = _NodeCase(
        machine=machine,
        node=powered_node(raw, reader, assignments, next(filter(None, storage), None)),
        assignment=assignments.of(machine.name, machine.labels),
        tenants=tenants,
        blockers=[why for pod in tenants if (why := why_protected([pod], budgets))],
        envelope=envelope,
        context=context,
        told=told,
    )
    if machine.hands_off:
        _left_alone(case)
    elif machine.record.step is Step.ON:
        _on(case)
    elif machine.record.step is Step.OFF:
        _off(case)
    else:
        _switching(case)
    _add_facts(case)
    _add_cap(case)
    return told


def _left_alone(case: _NodeCase) -> None:
    why = f"It {case.machine.hands_off}, so Wattshed neither switches it nor gives it pods."
    case.told.finds("LeftAlone", "is left alone", why)
    if case.machine.hands_off == Why.ANNOTATED(key=MAINTENANCE_ANNOTATION):
        case.told.advise("Hand it back:", case.annotate(f"{MAINTENANCE_ANNOTATION}-"))


def _on(case: _NodeCase) -> None:
    node, told, record = case.node, case.told, case.machine.record
    if node.unavailable:
        told.finds(
            "Unavailable", "is out of use", f"It {node.unavailable}, not by Wattshed's doing."
        )
        told.lasts("that changes. Meanwhile Wattshed neither gives it pods nor powers it off.")
        if case.machine.cordoned:
            told.advise("Uncordon it:", case.context.commands.kubectl("uncordon", node.name))
        return
    if node.stays_on:
        told.finds("StaysOn", "stays on", f"It {node.stays_on}.")
        _advise(case, {node.stays_on.why.name})
        for key in (KEEP_ON_ANNOTATION, SCALE_DOWN_DISABLED, DO_NOT_DISRUPT):
            if node.stays_on == Why.ANNOTATED(key=key):
                told.advise("Let it go off when it is not needed:", case.annotate(f"{key}-"))
        if node.stays_on.why is Why.SERVES_STORAGE:
            change = case.annotate(f"{KEEP_ON_ANNOTATION}=false")
            told.advise("If it holds no data, let it go off when it is not needed:", change)
        if node.stays_on.why is Why.WOULD_BE_REMEDIATED:
            advice = f"Annotate its Machine {SKIP_REMEDIATION}, and then say so on the Node:"
            told.advise(advice, case.annotate(f"{SKIP_REMEDIATION}="))
    elif not _is_never_switched(case):
        _still_on(case)
        told.advise("Keep it on for good:", case.annotate(f"{KEEP_ON_ANNOTATION}=true"))
    if record.failures or record.driver_failing:
        told.warnings.append(sentence(f"its last power-off was given up: {record.reason}"))


def _is_never_switched(case: _NodeCase) -> bool:
    envelope, told, commands = case.envelope, case.told, case.context.commands
    if envelope is None or envelope.spec is None:
        told.finds("StaysOn", "stays on", "No PowerEnvelope selects it.")
        told.advise("Apply a PowerEnvelope whose nodeSelector matches it.")
    elif envelope.spec.mode == "Observe":
        off = case.listed("would_be_off")
        then = f"be off: {off}" if off else "be on too"
        why = f"Its envelope is in Observe mode. Under Enforce it would {then}."
        told.finds("StaysOn", "stays on", why)
        told.advise(
            "Let Wattshed act:", commands.patch_envelope(envelope.name, '{"mode":"Enforce"}')
        )
    return told.state == "StaysOn"


def _still_on(case: _NodeCase) -> None:
    node, told, kept = case.node, case.told, case.listed("kept_on")
    if kept and case.why_name(kept) in {why.name for why in NEEDS}:
        told.finds("KeptOn", "is needed for a while", sentence(kept))
    elif kept:
        told.finds("KeptOn", "is not needed, but still on", sentence(kept))
    elif case.tenants:
        requested = sum(pod.cpu_request for pod in case.tenants)
        load = f"{count(len(case.tenants), 'pod')} with {requested:g} of its {cores(node.cpu)}"
        told.finds("InUse", "is on and in use", f"It runs {load}.")
        told.lasts("its pods end, or can be moved and fit on fewer nodes.")
    else:
        why = (
            "Its policy has not given it up: it counts on it for coming work, or switches no node."
        )
        told.finds("InUse", "is on and empty", why)
    told.why += [sentence(why) for why in case.blockers[:MOST_BLOCKERS] if why != kept]
    _advise(case, {case.why_name(kept), *(each.why.name for each in case.blockers[:MOST_BLOCKERS])})
    if node.retry_at > time.time():
        told.lasts("at the earliest, as it is left alone after its last change.", node.retry_at)


def _advise(case: _NodeCase, whys: set[str | None]) -> None:
    for why, advice in ADVICE.items():
        if why.name in whys:
            case.told.advise(advice)


def _off(case: _NodeCase) -> None:
    node, told, record = case.node, case.told, case.machine.record
    drained = [each.message for each in told.events if each.reason == "Draining"]
    failed = record.failures or record.driver_failing
    why = record.reason if failed or not drained else f"it was powered off: {drained[-1]}"
    told.finds("Off", f"has been off since {when(record.since)}", sentence(why))
    if node.unavailable:
        told.warnings.append(f"It will not be powered on, as it {node.unavailable}.")
    elif record.driver_failing:
        told.lasts("its driver works again and a pod needs it.")
    elif record.retry_at > time.time():
        told.lasts("at the earliest, as it is left alone after a failure.", record.retry_at)
    elif kept_off := case.listed("kept_off"):
        told.why.append(sentence(kept_off))
        told.lasts("there is power for it, and its turn to boot has come.")
        _advise(case, {case.why_name(kept_off)})
    elif (wake := case.machine.marks.wake) and wake.batch:
        told.why.append(f"It {Why.WAKE_ASKED()}.")
        told.lasts("its batch's turn has come.")
        _advise(case, {Why.WAKE_ASKED.name})
    else:
        boot = length(node.profile.boot_seconds)
        told.lasts(f"a pod needs it. It is woken ahead of a planned start, and boots in {boot}.")
    selector = f"kubernetes.io/hostname={node.labels.get('kubernetes.io/hostname', node.name)}"
    told.advise("Wake it for a while:", case.context.commands.wattshed("wake", "-l", selector))
    told.advise("Power it on and keep it on:", case.annotate(f"{KEEP_ON_ANNOTATION}=true"))
    if failed:
        told.advise("Test its driver:", case.context.commands.wattshed("status", "--check"))


def _switching(case: _NodeCase) -> None:
    told, record, profile = case.told, case.machine.record, case.node.profile
    why, keep_on = sentence(record.reason), case.annotate(f"{KEEP_ON_ANNOTATION}=true")
    if record.step is Step.DRAINING:
        told.finds("Draining", "is being emptied, to be powered off", why)
        left = f"its {count(len(case.tenants), 'pod')} and" if case.tenants else "its"
        told.lasts(f"{left} volumes have left it.")
        told.advise("Call that off and keep it on:", keep_on)
    elif record.step is Step.BOOTING:
        told.finds("Booting", "is booting", why)
        told.lasts("by its profile's boot time.", record.since + profile.boot_seconds)
    elif record.step is Step.STUCK:
        told.finds("Stuck", "needs attention: it is neither Ready nor known to be off", why)
        told.lasts("it is Ready again. Wattshed then hands it back by itself.")
        told.advise("Look at its console, and power it on or reset it by hand.")
        told.advise("Test its driver:", case.context.commands.wattshed("status", "--check"))
    else:
        told.finds("Stopping", "is shutting down", why)
        told.lasts("by its profile's shutdown time.", record.since + profile.shutdown_seconds)
        told.advise("Have it powered on again, and keep it on:", keep_on)


def _add_cap(case: _NodeCase) -> None:
    told, cap, record = case.told, case.node.cap, case.machine.cap
    if cap is None:
        return
    if record and record.watts:
        earlier = watts(record.own_watts) if record.own_watts else "none"
        told.facts["Power cap"] = (
            f"{watts(record.watts)} since {when(record.since)}; before: {earlier}"
        )
        told.why.append(sentence(record.reason))
        told.advise("Raise or remove powerCap in its NodePowerProfile, to slow its pods less.")
    elif not cap.refusal:
        told.facts["Power cap"] = f"none of Wattshed's; it may go down to {watts(cap.least_watts)}"
    if cap.refusal and not case.machine.hands_off:
        failed = cap.refusal.why is Why.CANNOT_CAP
        told.warnings.append(
            sentence(cap.refusal) if failed else f"It is not capped further, as {cap.refusal}."
        )
        told.advise("Test its BMC:", case.context.commands.wattshed("status", "--check"))


def _add_facts(case: _NodeCase) -> None:
    facts, profile, spec = case.told.facts, case.node.profile, case.assignment.spec
    if case.tenants:
        facts["Pods"] = some([pod.key for pod in case.tenants])
    if spec:
        curve = f"{watts(profile.watts[0])} idle, {watts(profile.watts[-1])} at full load"
        driver = f"driver {spec.driver.type}" if spec.driver else "no driver"
        facts["Profile"] = (
            f"{case.assignment.name}: {curve}, {watts(profile.off_watts)} off; {driver}"
        )
    if case.envelope:
        facts["Envelope"] = envelope_fact(case.envelope)
    longest = case.envelope.spec.node_power.max_off if case.envelope and case.envelope.spec else 0
    if longest and case.machine.record.step is Step.OFF:
        facts["Next check"] = f"{when(case.machine.record.since + longest)}, by nodePower.maxOff"
    cycles = len(case.node.recent_power_offs(time.time()))
    if cycles and case.envelope and case.envelope.spec:
        allowed = case.envelope.spec.node_power.max_cycles_per_day
        facts["Power-offs"] = f"{cycles} in the last 24 hours, of {allowed} allowed"
