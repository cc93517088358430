"""The cycle that the operator and the simulator both run for each envelope.

`place` takes milliseconds and runs whenever a pod or node changes. `reconcile` runs about once a
second. `Policy.planner` makes a plan whenever `plan_is_due`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from policies.framework.placing import backfill, hold_waiting, place_waiting
from policies.framework.stalls import release_stalled_gangs
from policies.framework.transaction import Transaction
from policies.model.snapshot import Snapshot
from policies.nodes.needs import is_being_patched, wake_needed
from policies.nodes.reconciler import Consolidator, stop_empty_nodes
from policies.nodes.waking import Waker, keep_minimum
from policies.policy import Policy
from policies.power.gauge import Gauge
from policies.resize.cooling import cool_hot_nodes
from policies.resize.resizer import Resizer, follow_wanted_sizes
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import fullest

Step = Callable[[Transaction, Policy], None]

# For nodes in no envelope, and for a step in which a policy fails: pods start, nothing goes off.
FALLBACK = Policy(order=by_arrival, score=fullest)


class Cycle:
    """What it remembers only keeps it from acting twice on one cause, so a restart is harmless."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        # A grid limit is physical, so the fallback keeps the envelope if the policy does.
        self._fallback = replace(FALLBACK, keeps_envelope=policy.keeps_envelope, sheds=policy.sheds)
        self._gauge, self._resizer, self._nodes = Gauge(), Resizer(), Consolidator()
        self._waker = Waker()

    def plan_is_due(self, snapshot: Snapshot) -> bool:
        policy, plan = self.policy, snapshot.plan
        if policy.planner is None:
            return False
        if plan is None or snapshot.now >= plan.expires_at:
            return True
        if policy.outdated is not None:
            return policy.outdated(snapshot)
        return any(pod.may_wait for pod in snapshot.unplanned())

    def planned(self, snapshot: Snapshot) -> Snapshot:
        """With a new plan if one is due, for a caller that can afford to wait for it."""
        if self.policy.planner and self.plan_is_due(snapshot):
            return replace(snapshot, plan=self.policy.planner(snapshot))
        return snapshot

    def begin(self, snapshot: Snapshot) -> Transaction:
        """An empty Transaction, whose ledger knows what the meters and metrics do not show yet."""
        if self._gauge.error_watts is None:
            self._gauge.read(snapshot)
        error, lifted = self._gauge.error_watts or 0.0, self._resizer.lifted(snapshot.now)
        if error or lifted:
            snapshot = replace(snapshot, meter_error_watts=error, lifted=lifted)
        if in_vain := self._waker.in_vain:
            snapshot = replace(snapshot, woken_in_vain=in_vain)
        return Transaction(snapshot, self.policy.keeps_envelope)

    def review(self, snapshot: Snapshot) -> Transaction:
        """Only the first half of `place`: hold pods, and say which are due."""
        transaction = self.begin(snapshot)
        self._run(hold_waiting, transaction)
        return transaction

    def place(self, snapshot: Snapshot, most_bindings: float = math.inf) -> Transaction:
        """Bind or hold every waiting pod, but stop at `most_bindings`."""
        transaction = self.begin(snapshot)
        self._run(partial(place_waiting, most_bindings=most_bindings), transaction)
        return transaction

    def reconcile(self, snapshot: Snapshot) -> Transaction:
        """Look after what is running. The order is that of who has first call on power."""
        self._gauge.read(snapshot)
        self._waker.review(snapshot)
        transaction = self.begin(snapshot)
        for step in (
            cool_hot_nodes,
            self._stop_empty_nodes,
            self._resizer.shed,
            self._resizer.force_out,
            self._stop_patched_nodes,
            self._resizer.preempt,
            self._resizer.uncap,
            self._resizer.lift,
            follow_wanted_sizes,
            self._release_stalled_gangs,
            self._waker.wake_for_waiting,
            wake_needed,
            backfill,
            self._nodes.follow_wanted_nodes,
            keep_minimum,
            self._resizer.explain_excess,
        ):
            self._run(step, transaction)
        if transaction.groups:
            self._gauge.note(snapshot)
        return transaction

    def _release_stalled_gangs(self, transaction: Transaction, policy: Policy) -> None:
        """The fallback alone acts in Observe mode and outside envelopes, so it evicts nothing."""
        if self.policy is not FALLBACK:
            release_stalled_gangs(transaction, policy)

    def _stop_empty_nodes(self, transaction: Transaction, policy: Policy) -> None:
        excess = self._resizer.excess_watts(transaction, policy)
        stop_empty_nodes(transaction, policy, excess, lambda node: not is_being_patched(node))

    def _stop_patched_nodes(self, transaction: Transaction, policy: Policy) -> None:
        """A power-off in the middle of an upgrade is worse than any cut, so it comes after them."""
        if any(map(is_being_patched, transaction.snapshot.cluster.nodes)):
            excess = self._resizer.excess_watts(transaction, policy)
            stop_empty_nodes(transaction, policy, excess, is_being_patched)

    def _run(self, step: Step, transaction: Transaction) -> None:
        """Each step fails alone: its proposals are taken back, and the fallback has its turn."""
        for policy in (self.policy, self._fallback):
            try:
                with transaction.trial() as keep:
                    step(transaction, policy)
                    keep()
            except Exception as error:
                transaction.error = transaction.error or error
            else:
                return
