"""The steps of the cycle that keep the draw inside the envelope, and give CPU back.

A throttle is a limit in the cluster, so after a restart, or under another policy, it is found and
lifted like any other.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from policies.framework.guard import overrides_limit
from policies.framework.transaction import Transaction
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.policy import Policy, Size
from policies.power.curtailing import in_force
from policies.power.gauge import LAG_SECONDS
from policies.power.tally import Tally
from policies.resize.capping import (
    give_back_caps,
    lower_caps,
    raise_caps,
    shift_caps,
    steps_to_take,
)
from policies.resize.costs import Cut, Harm, cuts_of, forced_cuts, spare_cuts
from policies.resize.lifting import Throttle, lift, raise_limit, throttle_on
from policies.resize.obstacles import why_over
from policies.resize.preemption import preempt, preemptors_of
from policies.resize.releases import Releases
from policies.resize.shedding import SHED_TO, shed
from policies.resize.sizes import pause, resize

# Lifts go up to this share of the envelope, which is below the one that cuts go down to.
LIFT_TO = 0.98
# After a lift had to be taken back, lifts count only on power that has lasted, for this long.
WARY_SECONDS = 300.0
# Finding out that no job can give way to another is dear, so the answer stands for a while.
RETRY_STEPS = 5


def follow_wanted_sizes(transaction: Transaction, policy: Policy) -> None:
    for wanted in policy.sizes:
        for wish in wanted(policy, transaction.snapshot):
            if isinstance(wish, Size):
                resize(transaction, wish)
            elif evictions := pause([wish.pod], transaction.snapshot.cluster, wish.cause):
                transaction.propose(*evictions)


@dataclass
class Resizer:
    _releases: Releases = field(default_factory=Releases)
    _used: dict[str, float] = field(default_factory=dict)  # by throttled pods, beforehand
    _lifts: dict[str, tuple[float, float]] = field(default_factory=dict)  # (when, cores expected)
    _allowed: deque[tuple[float, float]] = field(default_factory=deque)  # (when, watts)
    _wary_until: float = -math.inf
    _preempt_at: float = -math.inf
    _short_at: float = -math.inf  # no throttle is lifted in a cycle in which power was short
    _kept_at: float = -math.inf  # and no cap in one in which it was too short even with them

    def lifted(self, now: float) -> dict[str, float]:
        """By pod, the cores that it is expected to use after a lift that metrics may not show."""
        return {key: cores for key, (at, cores) in self._lifts.items() if now - at < LAG_SECONDS}

    def excess_watts(self, transaction: Transaction, policy: Policy) -> float:
        """How far the draw will be over the envelope, but for caps, once coming cuts have come."""
        if not _sheds(transaction, policy):
            return 0.0
        self._releases.follow(transaction.snapshot)
        return self._releases.expected(transaction.ledger).watts - transaction.ledger.allowed_watts

    def shed(self, transaction: Transaction, policy: Policy) -> None:
        """Cut until the draw is inside the envelope, counting only on cuts that are coming."""
        if not _sheds(transaction, policy):
            return
        snapshot, ledger, releases = transaction.snapshot, transaction.ledger, self._releases
        allowed = ledger.allowed_watts
        self._remember(snapshot, allowed)
        self._give_what_is_owed(transaction, policy)
        if self.excess_watts(transaction, policy) <= 0:
            return
        self._short_at = snapshot.now
        if self._lifts:
            self._wary_until = snapshot.now + WARY_SECONDS
        cause = _why_shed(snapshot, allowed)
        if (tally := releases.expected(ledger, patient=True)).watts > allowed:
            self._cut(transaction, tally, allowed * SHED_TO, cuts_of, cause)
        # A pod that is slow to stop is throttled around. Pausing another would be no quicker.
        if releases.overdue and (tally := releases.expected(ledger)).watts > allowed:
            self._cut(transaction, tally, allowed * SHED_TO, _throttles_of, cause)
        releases.follow(snapshot)
        if (tally := releases.expected(ledger).count_caps()).watts > allowed:
            self._kept_at = snapshot.now
            lower_caps(transaction, tally, steps_to_take(snapshot), allowed * SHED_TO, cause)
        elif snapshot.cluster.capped:
            shift_caps(transaction, tally, allowed * LIFT_TO)

    def force_out(self, transaction: Transaction, policy: Policy) -> None:
        """A curtailment's last resort, once all other cuts are made or coming. Each evicts only
        for its own limit, not for a lower one that overlaps it."""
        snapshot, ledger = transaction.snapshot, transaction.ledger
        evicting = [each for each in in_force(snapshot) if each.evict_below_priority is not None]
        if not evicting or self.excess_watts(transaction, policy) <= 0:
            return
        for window in sorted(evicting, key=lambda each: each.limit_watts):
            allowed = ledger.own_watts + window.limit_watts
            tally = self._releases.expected(ledger, patient=True)
            if tally.count_caps().watts > allowed:
                over = Why.OVER_ENVELOPE(watts=allowed)
                cause = Why.FOR_CURTAILMENT(cause=over, name=window.name)
                self._cut(transaction, tally, allowed, partial(forced_cuts, window), cause)
                self._releases.follow(snapshot)

    def preempt(self, transaction: Transaction, policy: Policy) -> None:
        snapshot = transaction.snapshot
        if not (policy.preempts and _sheds(transaction, policy)) or snapshot.now < self._preempt_at:
            return
        if preemptors := preemptors_of(policy, snapshot):
            if preempt(transaction, policy, preemptors, self._releases):
                self._short_at = self._kept_at = snapshot.now
            else:
                self._preempt_at = snapshot.now + RETRY_STEPS * snapshot.step_seconds

    def uncap(self, transaction: Transaction, policy: Policy) -> None:
        """Raise power caps, on power that has lasted, since a cap is slow to set again."""
        snapshot = transaction.snapshot
        if not snapshot.cluster.capped:
            return
        give_back_caps(transaction)
        if self._kept_at != snapshot.now:
            lasting = (watts for _, watts in self._allowed)
            target = min(lasting) * LIFT_TO if _sheds(transaction, policy) else math.inf
            raise_caps(transaction, self._committed(transaction).count_caps(coming=False), target)

    def lift(self, transaction: Transaction, policy: Policy) -> None:
        """Give CPU back as far as there is power, or all of it where no limit is kept."""
        snapshot, ledger = transaction.snapshot, transaction.ledger
        if not snapshot.cluster.resized or self._short_at == snapshot.now:
            return
        _restore_unmanaged(transaction, policy)
        if not (throttles := self._throttles(snapshot, policy)):
            return
        if not _sheds(transaction, policy):
            lift(transaction, policy, Tally(ledger, 0.0), throttles, math.inf)
            return
        wary = snapshot.now < self._wary_until
        allowed = min(watts for _, watts in self._allowed) if wary else ledger.allowed_watts
        target = allowed * LIFT_TO
        urgent = [each for each in throttles if each.urgent]
        if urgent and not self._lifts and self._free_power_for(transaction, urgent, target):
            throttles = urgent
        expected = lift(transaction, policy, self._committed(transaction), throttles, target)
        if expected:  # replaced whole, since placing reads it from another thread
            self._lifts = self._lifts | {key: (snapshot.now, use) for key, use in expected.items()}
            transaction.count_on(self.lifted(snapshot.now))

    def explain_excess(self, transaction: Transaction, policy: Policy) -> None:
        if _sheds(transaction, policy):
            transaction.over_envelope = why_over(transaction, self._releases)

    def _give_what_is_owed(self, transaction: Transaction, policy: Policy) -> None:
        """Whatever the supply, a pod gets its `min-cpu`, a pod without consent all of its CPU, and
        a job that is out of slack likewise where due dates take precedence."""
        snapshot = transaction.snapshot
        _restore_unmanaged(transaction, policy)
        for pod in _resized(snapshot):
            if pod.cpu_limit < (floor := pod.least_cpu or 0.0):
                raise_limit(transaction, policy, pod, floor)
            elif overrides_limit(pod, snapshot):
                throttle = throttle_on(pod, snapshot, policy, 0.0)
                if throttle and throttle.cut.harm >= Harm.LATE:
                    raise_limit(transaction, policy, pod, throttle.full_limit)

    def _free_power_for(
        self, transaction: Transaction, urgent: list[Throttle], target: float
    ) -> bool:
        """Take power from jobs that can spare it. Returns whether any did."""
        tally, before = (
            self._releases.expected(transaction.ledger, patient=True),
            len(transaction.groups),
        )
        owed = sum(
            tally.cost(each.cut.pod, each.wants - tally.use(each.cut.pod)) for each in urgent
        )
        if owed > 0 and tally.watts + owed > target:
            self._cut(transaction, tally, target - owed, spare_cuts, Why.URGENT_WORK())
        return len(transaction.groups) > before

    def _cut(
        self,
        transaction: Transaction,
        tally: Tally,
        target: float,
        allowed: Callable[[Pod, Snapshot], list[Cut]],
        cause: Reason,
    ) -> None:
        snapshot, stuck = transaction.snapshot, self._releases.overdue
        pods = [pod for pod in snapshot.running() if not pod.terminating]
        cuts = [cut for pod in pods for cut in allowed(pod, snapshot)]
        cuts = [cut for cut in cuts if cut.pauses or cut.pod.key not in stuck]
        self._used = {cut.pod.key: tally.use(cut.pod) for cut in cuts} | self._used
        shed(transaction, tally, cuts, target, cause)
        self._forget_unthrottled(snapshot)

    def _committed(self, transaction: Transaction) -> Tally:
        """The confirmed draw but for caps, and what recent lifts add before metrics show it."""
        tally = Tally(transaction.ledger, 0.0)
        for key, (_, cores) in self._lifts.items():
            pod = transaction.snapshot.cluster.pods.get(key)
            if pod is not None and transaction.snapshot.runs_here(pod):
                tally.change(pod, max(min(cores, pod.cpu_limit) - tally.use(pod), 0.0))
        tally.watts = transaction.ledger.committed_watts + transaction.ledger.withheld_watts
        return tally

    def _throttles(self, snapshot: Snapshot, policy: Policy) -> list[Throttle]:
        self._forget_unthrottled(snapshot)
        return [
            throttle
            for pod in _resized(snapshot)
            if (throttle := throttle_on(pod, snapshot, policy, self._used.get(pod.key, 0.0)))
        ]

    def _forget_unthrottled(self, snapshot: Snapshot) -> None:
        resized = snapshot.cluster.resized
        self._used = {
            key: cores
            for key, cores in self._used.items()
            if key in resized and resized[key].throttled
        }

    def _remember(self, snapshot: Snapshot, allowed: float) -> None:
        now = snapshot.now
        self._lifts = {key: at for key, at in self._lifts.items() if now - at[0] < LAG_SECONDS}
        self._allowed.append((now, allowed))
        while self._allowed[0][0] <= now - LAG_SECONDS:
            self._allowed.popleft()


def _sheds(transaction: Transaction, policy: Policy) -> bool:
    return policy.keeps_envelope and policy.sheds and transaction.ledger.limited


def _why_shed(snapshot: Snapshot, allowed: float) -> Reason:
    cause = Why.OVER_ENVELOPE(watts=allowed)
    lowest = min(in_force(snapshot), key=lambda each: each.limit_watts, default=None)
    return Why.FOR_CURTAILMENT(cause=cause, name=lowest.name) if lowest else cause


def _resized(snapshot: Snapshot) -> list[Pod]:
    pods = snapshot.cluster.resized.values()
    return [pod for pod in pods if not pod.terminating and snapshot.runs_here(pod)]


def _restore_unmanaged(transaction: Transaction, policy: Policy) -> None:
    """Give back the CPU of pods that withdrew their consent, and requests that no policy sizes."""
    for pod in _resized(transaction.snapshot):
        if pod.min_cpu is None or (policy.request is None and pod.resized_limit is None):
            raise_limit(transaction, policy, pod, math.inf)


def _throttles_of(pod: Pod, snapshot: Snapshot) -> list[Cut]:
    return [cut for cut in cuts_of(pod, snapshot) if not cut.pauses]
