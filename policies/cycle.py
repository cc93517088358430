"""The cycle that the operator and the simulator both run: plan when due, place, reconcile.

`place` takes milliseconds and runs whenever a pod or node changes. `reconcile` runs after it about
once a second. A plan is made by `policy.planner` whenever `plan_is_due`.
"""

import math
from dataclasses import replace

from policies.framework.placing import place_waiting
from policies.framework.transaction import Transaction
from policies.model.snapshot import Snapshot
from policies.nodes.waking import wake_for_waiting
from policies.policy import Policy
from policies.resize.cooling import hold_ceiling
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import fullest

# What is left when a policy fails, and for nodes in no envelope: pods start, nothing goes off.
FALLBACK = Policy(order=by_arrival, choose=fullest, rules=(wake_for_waiting,))


def _fallback_for(policy: Policy) -> Policy:
    """A grid limit is physical, so it still holds jobs back."""
    return replace(FALLBACK, keeps_envelope=policy.keeps_envelope)


def plan_is_due(policy: Policy, snapshot: Snapshot) -> bool:
    plan = snapshot.plan
    if policy.planner is None:
        return False
    if plan is None or snapshot.now >= plan.expires_at:
        return True
    if policy.outdated is not None:
        return policy.outdated(snapshot)
    return any(pod.may_wait and pod.key not in plan.starts for pod in snapshot.waiting())


def place(policy: Policy, snapshot: Snapshot, most_bindings: float = math.inf) -> Transaction:
    """Bind or hold every waiting pod, but stop at `most_bindings`."""
    transaction = Transaction(snapshot)
    try:
        place_waiting(transaction, policy, most_bindings)
    except Exception as error:
        transaction.error = error
        place_waiting(transaction, _fallback_for(policy), most_bindings)
    return transaction


def reconcile(policy: Policy, snapshot: Snapshot) -> Transaction:
    """Resize and pause running pods, and switch nodes."""
    transaction = Transaction(snapshot)
    try:
        with transaction.trial() as keep:
            for rule in (hold_ceiling, *policy.rules):
                rule(transaction, policy)
            keep()
    except Exception as error:
        transaction.error = error
        for rule in FALLBACK.rules:
            rule(transaction, _fallback_for(policy))
    return transaction
