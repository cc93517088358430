"""Giving CPU back, to the pod whose throttle costs the most first."""

import math
from dataclasses import dataclass

from policies.estimate.heat.ceiling import most_cpu
from policies.framework.transaction import Transaction
from policies.model.actions import Resize
from policies.model.cluster import CPU
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.wording import cores
from policies.policy import Policy
from policies.resize.costs import Cut, Harm, cuts_of, least_cpu
from policies.resize.draw import Draw

# A pod that uses this share of its limit is held back by it, and what it wants cannot be measured.
PRESSING = 0.9
# A lift in part must raise the limit by this share, or it is not worth a resize.
LEAST_RAISE = 0.2


@dataclass(frozen=True, slots=True)
class Throttle:
    """A limit that is lower than the policy would set if power were plentiful."""

    cut: Cut  # the worst that it amounts to
    full_limit: float
    wants: float  # the cores that the pod may use once it is lifted
    pressing: bool


def throttle_on(pod: Pod, snapshot: Snapshot, full_limit: float, used: float) -> Throttle:
    """`used` is what the pod was using before it was throttled, or 0 if that is not known."""
    limit = pod.cpu_limit
    made = [cut for cut in cuts_of(pod, snapshot) if not cut.pauses]
    # Of the cuts that reach this low, the mildest; with none, its due date forbids any.
    worst = next((cut for cut in made if cut.floor <= limit), Cut(pod, limit, Harm.LATE, 0.0))
    use = snapshot.cluster.use(pod)
    pressing = use >= PRESSING * limit
    wants = min(max(used, pod.peak_cpu, use), full_limit)
    return Throttle(worst, full_limit, wants, pressing)


def lift(
    transaction: Transaction,
    policy: Policy,
    draw: Draw,
    throttles: list[Throttle],
    target_watts: float,
) -> dict[str, float]:
    """Raise limits while the draw stays within the target. Returns the cores then expected."""
    expected = {}
    for throttle in sorted(throttles, key=lambda each: (each.pressing, each.cut.rank))[::-1]:
        pod = throttle.cut.pod
        use = draw.use(pod)
        missing = max(throttle.wants - use, 0.0)
        if draw.watts > target_watts:
            break
        granted = draw.cores_within(pod, 0.0, missing, target_watts)
        limit = throttle.full_limit
        if granted < missing:
            limit = math.floor((use + granted) * 1000) / 1000
            if not throttle.pressing:
                continue
            if limit < pod.cpu_limit * (1 + LEAST_RAISE):
                if throttle.cut.harm >= Harm.LATE:
                    break  # cheaper throttles must not use up what this one is waiting for
                continue
        if raise_limit(transaction, policy, pod, limit) and throttle.pressing:
            draw.change(pod, granted)
            expected[pod.key] = use + granted
    return expected


def raise_limit(transaction: Transaction, policy: Policy, pod: Pod, limit: float) -> bool:
    """Raise the request along with it, as far as the node has room."""
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    if limit > pod.cpu_limit and (coolable := most_cpu(pod, snapshot)) < limit:
        limit = coolable if coolable >= pod.cpu_limit * (1 + LEAST_RAISE) else pod.cpu_limit
    room = max(float(cluster.free(CPU)[cluster.rows[pod.node or ""]]), 0.0)
    usual = policy.size(pod, snapshot) if policy.size and not pod.guaranteed else pod.cpu
    request = min(usual, limit, pod.cpu, pod.cpu_request + math.floor(room * 1000 + 1e-6) / 1000)
    request = max(request, pod.cpu_request)
    limit = request if pod.guaranteed else limit
    if limit <= pod.cpu_limit and request <= pod.cpu_request:
        return False
    if limit >= pod.declared_limit:
        return transaction.propose(Resize(pod.key, request, math.inf, "its CPU is restored"))
    reason = f"its limit is raised to {cores(limit)}, as power and cooling allow"
    return transaction.propose(Resize(pod.key, request, limit, reason))


def is_throttled(pod: Pod, full_limit: float) -> bool:
    if least_cpu(pod) is None or pod.terminating:
        return False
    # A limit that a policy chooses drifts; following that is its own business.
    return pod.cpu_limit < (
        full_limit if full_limit >= pod.declared_limit else full_limit * PRESSING
    )
