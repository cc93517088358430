"""An envelope's conditions. Their messages hold no figure that moves, so each change is news.

They name no pod or namespace either, since every tenant may read them.
"""

import math
from collections.abc import Mapping

import numpy as np

from controller.api.base import Condition, condition
from controller.scheduler.sites.planning import PATIENCE_SECONDS
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from policies.model.node import NO_PROFILE
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.model.wording import count, some
from policies.power.compliance import TOLERANCE_WATTS

NAMED = 3


def ready(site: Site, snapshot: Snapshot, stale_kinds: list[str]) -> Condition:
    if site.problem:
        effect = "the last valid spec stays in force" if site.spec else "it selects no node"
        return condition("Ready", False, "InvalidSpec", f"{site.problem}; {effect}")
    if stale_kinds:
        message = f"cannot follow {', '.join(stale_kinds)}, so nothing is powered off or evicted"
        return condition("Ready", False, "CacheStale", message)
    members = snapshot.members
    if not members.any():
        return condition("Ready", False, "NoNodes", "no node belongs to this envelope")
    reason = "Enforcing" if site.enforced else "Observing"
    message = f"{reason.lower()} on {count(int(members.sum()), 'node')}"
    rows = snapshot.cluster.rows_by_profile().get(NO_PROFILE)
    if rows is not None and (unknown := np.count_nonzero(members[rows])):
        message += f"; no NodePowerProfile selects {unknown} of them, whose draw counts as 0 W"
    return condition("Ready", True, reason, message)


def within_envelope(site: Site, power: Balance) -> Condition:
    kind = "WithinEnvelope"
    if site.spec is None:
        return condition(kind, None, "InvalidSpec", "its limit cannot be read")
    if math.isinf(power.grid_limit):
        return condition(kind, True, "NoLimit", "there is no grid limit")
    if power.excess <= TOLERANCE_WATTS and power.uncounted_nodes:
        message = f"neither a profile nor a meter covers {count(power.uncounted_nodes, 'node')}"
        return condition(kind, None, "UncountedNodes", message)
    if power.excess <= TOLERANCE_WATTS:
        return condition(kind, True, "Within", "the draw is inside the envelope")
    if not site.enforced:
        return condition(kind, False, "Observing", "in Observe mode nothing is done about it")
    if not site.policy.keeps_envelope:
        message = f"the policy {site.spec.policy} takes no account of the envelope"
        return condition(kind, False, "PolicyIgnoresEnvelope", message)
    if site.findings.over_envelope:
        return condition(kind, False, "CannotShed", site.findings.over_envelope)
    return condition(kind, False, "Shedding", "load is being shed")


def within_temperature(site: Site, snapshot: Snapshot) -> Condition | None:
    kind, ceiling = "WithinTemperature", site.envelope.thermal.max_celsius
    if math.isinf(ceiling):
        return None
    heat = site.thermometry.heat
    if heat is None or np.isnan(heat.celsius).all():
        return condition(kind, False, "NoSensors", "no node reports a CPU or GPU temperature")
    hot = snapshot.nodes(heat.of(snapshot.cluster).celsius > ceiling)
    if not hot:
        return condition(kind, True, "Within", f"no node is over {ceiling:g} °C")
    effect = "consenting pods are throttled" if site.enforced else "in Observe mode nothing is done"
    names = some(sorted(node.name for node in hot), NAMED)
    return condition(kind, False, "OverCeiling", f"over {ceiling:g} °C: {names}; {effect}")


def due_dates_met(site: Site) -> Condition:
    late = site.findings.at_risk
    if not late:
        return condition("DueDatesMet", True, "OnTime", "no job is expected to be late")
    message = f"{count(len(late), 'job')} may be late"
    return condition("DueDatesMet", False, "AtRisk", message)


def needed_nodes_on(site: Site) -> Condition:
    kind, kept_off = "NeededNodesOn", site.findings.kept_off
    waiting = sorted(name for name, why in kept_off.items() if why.why is not Why.BOOT_BUDGET)
    if not waiting:
        return condition(kind, True, "NoneWaiting", "every node that is needed is on, or soon")
    first = kept_off[waiting[0]]
    reason = "WaitingForPower" if first.why is Why.NO_POWER_TO_WAKE else "CannotWake"
    message = f"needed but off: {some(waiting, NAMED)}; wattshed explain node/{waiting[0]} says why"
    return condition(kind, False, reason, message)


def overlapping(site: Site, contested: Mapping[str, tuple[str, ...]]) -> Condition:
    shared = {node: names for node, names in contested.items() if site.name in names}
    if not shared:
        return condition("Overlapping", False, "Disjoint", "no other envelope selects its nodes")
    others = sorted({name for names in shared.values() for name in names} - {site.name})
    owners = sorted({names[0] for names in shared.values()})
    message = (
        f"{some(others, NAMED)} also selects {some(sorted(shared), NAMED)}; "
        f"a node belongs to the oldest envelope that selects it, here {some(owners, NAMED)}"
    )
    return condition("Overlapping", True, "SharedNodes", message)


def policy_healthy(site: Site) -> Condition:
    kind, effect = "PolicyHealthy", "pods are placed without it"
    if site.errors:
        step, error = min(site.errors.items())
        effect = "that step is left to the fallback" if step == "tend" else effect
        return condition(kind, False, "PolicyFailed", f"{step} raised {error}; {effect}")
    if site.planning.overdue:
        message = f"a plan has taken over {PATIENCE_SECONDS:.0f} s; new {effect}"
        return condition(kind, False, "PlanOverdue", message)
    return condition(kind, True, "Working", "the policy is deciding")
