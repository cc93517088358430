"""The Rule that keeps the draw inside the envelope. It goes first among a policy's rules.

It needs no memory to be right: a throttle is a limit in the cluster, so after a restart it is
found and lifted like any other. What it remembers only keeps it from acting twice on one cause.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from policies.framework.transaction import Transaction
from policies.model.actions import Resize
from policies.model.envelope import Precedence
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.power.curves import envelope_watts
from policies.resize.costs import Cut, Harm, cuts_of, least_cpu, overrides_limit, spare_cuts
from policies.resize.draw import LAG_SECONDS, Draw, Gauge
from policies.resize.lifting import Throttle, is_throttled, lift, raise_limit, throttle_on
from policies.resize.obstacles import why_over
from policies.resize.shedding import shed, stop_empty_nodes

# Cuts go down to the first share of the envelope and lifts up to the second. The gap between
# them and the envelope absorbs noise, which would otherwise cause a resize every cycle.
SHED_TO, LIFT_TO = 0.99, 0.98
# After a lift had to be taken back, lifts count only on power that has lasted, for this long.
WARY_SECONDS = 300.0
# With no grid limit, leftover throttles are looked for this often.
SWEEP_SECONDS = 600.0

Cuts = Callable[[Pod, Snapshot], list[Cut]]


def unthrottled(pod: Pod, snapshot: Snapshot, policy: Policy) -> float:
    """A pod's limit when power is plentiful. A Guaranteed pod's follows its request."""
    if pod.guaranteed and policy.size is not None:
        return min(policy.size(pod, snapshot), pod.declared_limit)
    return pod.declared_limit


def _keep_floors(transaction: Transaction, policy: Policy) -> None:
    """A `min-cpu` that was raised above a throttle holds whatever the supply."""
    for pod in transaction.snapshot.running():
        if pod.resized_limit is not None and pod.resized_limit < (floor := least_cpu(pod) or 0.0):
            raise_limit(transaction, policy, pod, floor)


@dataclass
class HoldEnvelope:
    full_limit: Callable[[Pod, Snapshot, Policy], float] = unthrottled
    _gauge: Gauge = field(default_factory=Gauge)
    _used: dict[str, float] = field(default_factory=dict)  # by throttled pods, beforehand
    _lifts: dict[str, tuple[float, float]] = field(default_factory=dict)  # (when, cores expected)
    _allowed: deque[tuple[float, float]] = field(default_factory=deque)  # (when, watts)
    _wary_until: float = -math.inf
    _sweep_at: float = -math.inf

    def __call__(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        if math.isinf(snapshot.envelope.grid_limit_watts):
            self._sweep(transaction, policy)
            return
        self._sweep_at = -math.inf
        allowed = envelope_watts(snapshot)
        self._forget(snapshot.now, allowed)
        correction = self._gauge.correction(snapshot)
        before = len(transaction.actions)
        _keep_floors(transaction, policy)
        self._keep_due_dates(transaction, policy)
        # Cuts answer only to use that has been seen; lifts also count what is about to show.
        draw = Draw(snapshot, correction, {})
        if draw.watts > allowed:
            draw = self._come_inside(transaction, draw, correction, allowed)
        else:
            self._give_back(transaction, policy, draw, correction, allowed)
        if draw.watts + draw.leaving_watts > allowed:
            transaction.over_envelope = why_over(transaction, draw, allowed)
        if len(transaction.actions) > before:
            self._gauge.note(snapshot)

    def _keep_due_dates(self, transaction: Transaction, policy: Policy) -> None:
        """Where due dates take precedence, a job that is out of slack gets its CPU back."""
        snapshot = transaction.snapshot
        if snapshot.envelope.precedence is not Precedence.DUE_DATE:
            return
        for each in self._throttles(transaction, policy, snapshot.running()):
            if each.cut.harm >= Harm.LATE and overrides_limit(each.cut.pod, snapshot):
                raise_limit(transaction, policy, each.cut.pod, each.full_limit)

    def _come_inside(
        self, transaction: Transaction, draw: Draw, correction: float, allowed: float
    ) -> Draw:
        snapshot = transaction.snapshot
        if self._lifts:
            self._wary_until = snapshot.now + WARY_SECONDS
        if stop_empty_nodes(transaction, draw.watts - allowed):
            draw = Draw(snapshot, correction, {})
        if draw.watts > allowed:
            why = f"to keep the site within {allowed:.0f} W"
            self._shed(transaction, draw, allowed * SHED_TO, cuts_of, why)
        return Draw(snapshot, correction, {})

    def _shed(
        self, transaction: Transaction, draw: Draw, target: float, allowed: Cuts, why: str
    ) -> None:
        cuts = [cut for pod in draw.pods for cut in allowed(pod, transaction.snapshot)]
        used = {pod.key: draw.use(pod) for pod in draw.pods}
        before = len(transaction.actions)
        shed(transaction, draw, cuts, target, why)
        for action in transaction.actions[before:]:
            if isinstance(action, Resize):
                self._used.setdefault(action.pod, used[action.pod])

    def _give_back(
        self,
        transaction: Transaction,
        policy: Policy,
        draw: Draw,
        correction: float,
        allowed: float,
    ) -> None:
        snapshot = transaction.snapshot
        throttles = self._throttles(transaction, policy, draw.pods)
        if not throttles:
            return
        if snapshot.now < self._wary_until:
            allowed = min(watts for _, watts in self._allowed)
        target = allowed * LIFT_TO
        unseen = {key: cores for key, (_, cores) in self._lifts.items()}
        if unseen:
            draw = Draw(snapshot, correction, unseen)
        dear = [each for each in throttles if each.pressing and each.cut.harm >= Harm.LATE]
        owed = sum(draw.cost(each.cut.pod, each.wants - draw.use(each.cut.pod)) for each in dear)
        if owed > 0 and draw.watts + owed > target and not self._lifts:
            # A job has run out of slack, or a service is short, while others could give way.
            before = len(transaction.actions)
            self._shed(
                transaction, draw, target - owed, spare_cuts, "to free power for urgent work"
            )
            if len(transaction.actions) > before:
                draw, throttles = Draw(snapshot, correction, unseen), dear
        for key, cores in lift(transaction, policy, draw, throttles, target).items():
            self._lifts[key] = (snapshot.now, cores)

    def _throttles(
        self, transaction: Transaction, policy: Policy, pods: list[Pod]
    ) -> list[Throttle]:
        """Find them, and on the way restore the requests that a full node had kept low."""
        snapshot = transaction.snapshot
        found = []
        for pod in pods:
            if pod.min_cpu is None:  # it may have withdrawn its consent
                if (pod.resized_limit or pod.resized_request) and not pod.terminating:
                    raise_limit(transaction, policy, pod, math.inf)
            elif pod.resized_limit is not None:
                full = self.full_limit(pod, snapshot, policy)
                if is_throttled(pod, full):
                    found.append(throttle_on(pod, snapshot, full, self._used.get(pod.key, 0.0)))
            elif pod.resized_request is not None and policy.size is None and not pod.terminating:
                raise_limit(transaction, policy, pod, math.inf)
        keys = {each.cut.pod.key for each in found}
        self._used = {key: cores for key, cores in self._used.items() if key in keys}
        return found

    def _sweep(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        if snapshot.now < self._sweep_at:
            return
        throttles = self._throttles(transaction, policy, snapshot.running())
        for each in sorted(throttles, key=lambda each: each.cut.rank, reverse=True):
            raise_limit(transaction, policy, each.cut.pod, each.full_limit)
        self._sweep_at = snapshot.now + (0.0 if throttles else SWEEP_SECONDS)

    def _forget(self, now: float, allowed: float) -> None:
        self._lifts = {key: at for key, at in self._lifts.items() if now - at[0] < LAG_SECONDS}
        self._allowed.append((now, allowed))
        while self._allowed[0][0] <= now - LAG_SECONDS:
            self._allowed.popleft()
