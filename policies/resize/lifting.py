"""Giving CPU back, to the pod whose throttle costs the most first."""

from dataclasses import dataclass

from policies.framework.transaction import Transaction
from policies.model.pod import PRESSING, Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy, Size
from policies.power.tally import Tally
from policies.resize.costs import Cut, Harm, cuts_of
from policies.resize.sizes import LEAST_RAISE, millicores_below, resize


@dataclass(frozen=True, slots=True)
class Throttle:
    """A limit that is lower than the policy would set if power were plentiful."""

    cut: Cut  # the worst that it amounts to
    full_limit: float
    wants: float  # the cores that the pod may use once it is lifted
    pressing: bool

    @property
    def urgent(self) -> bool:
        """Whether it holds back a service, or a job that has run out of slack."""
        return self.pressing and self.cut.harm >= Harm.LATE


def full_limit(pod: Pod, snapshot: Snapshot, policy: Policy) -> float:
    """A pod's limit when power is plentiful. A Guaranteed pod's follows its request."""
    limit = policy.limit(pod, snapshot) if policy.limit else pod.declared_limit
    if pod.guaranteed and policy.request:
        limit = min(limit, policy.request(pod, snapshot))
    return min(limit, pod.declared_limit)


def throttle_on(pod: Pod, snapshot: Snapshot, policy: Policy, used: float) -> Throttle | None:
    """`used` is what the pod was using before it was throttled, or 0 if that is not known."""
    if pod.resized_limit is None or pod.least_cpu is None:
        return None
    limit, full = pod.cpu_limit, full_limit(pod, snapshot, policy)
    # A limit that a policy chooses drifts, and is not worth following closely.
    if limit >= (full if full >= pod.declared_limit else full * PRESSING):
        return None
    made = [cut for cut in cuts_of(pod, snapshot) if not cut.pauses]
    # Of the cuts that reach this low, the mildest; with none, its due date forbids any.
    worst = next((cut for cut in made if cut.floor <= limit), Cut(pod, limit, Harm.LATE, 0.0))
    use = snapshot.cluster.use(pod)
    return Throttle(worst, full, min(max(used, pod.peak_cpu, use), full), use >= PRESSING * limit)


def lift(
    transaction: Transaction,
    policy: Policy,
    tally: Tally,
    throttles: list[Throttle],
    target_watts: float,
) -> dict[str, float]:
    """Raise limits while the tally stays within the target. Returns the cores then expected."""
    expected = {}
    for throttle in sorted(throttles, key=lambda each: (each.pressing, each.cut.rank))[::-1]:
        if tally.watts > target_watts:
            break
        pod = throttle.cut.pod
        # A cut that is not confirmed is taken back only with power to spare, or it would be
        # chosen again, and fail again, at the next dip.
        use = min(tally.use(pod), pod.cpu_limit)
        missing = max(throttle.wants - use, 0.0)
        granted = tally.cores_within(pod, 0.0, missing, target_watts)
        limit = throttle.full_limit
        if granted < missing:
            limit = millicores_below(use + granted)
            if not throttle.pressing or limit < pod.cpu_limit * (1 + LEAST_RAISE):
                if throttle.urgent:
                    break  # cheaper throttles must not use up what this one is waiting for
                continue
        if raise_limit(transaction, policy, pod, limit) and throttle.pressing:
            tally.change(pod, granted)
            expected[pod.key] = use + granted
    return expected


def raise_limit(transaction: Transaction, policy: Policy, pod: Pod, limit: float) -> bool:
    """Raise the request along with it, to what the policy would have it be."""
    sized = policy.request and pod.min_cpu is not None and not pod.guaranteed
    request = policy.request(pod, transaction.snapshot) if policy.request and sized else pod.cpu
    size = Size(pod.key, Why.POWER_RETURNED(), max(request, pod.cpu_request), limit)
    return resize(transaction, size)
