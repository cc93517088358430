"""Whether the envelope has power for one more pod."""

import math
from functools import cached_property

from policies.estimate.slack import latest_start
from policies.model.actions import Wait
from policies.model.arrays import Mask
from policies.model.envelope import Precedence
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.curtailing import in_force
from policies.power.ledger import Ledger
from policies.scheduling.fair_sharing import Shares


def is_exempt(pod: Pod, snapshot: Snapshot) -> bool:
    """Services start whatever the supply. A job does by hand, unless a curtailment is in force, or
    if its due date comes first."""
    if not pod.takes_turns:
        return True
    if (not pod.is_batch or pod.run_now) and pod.allow_over_limit and not in_force(snapshot):
        return True
    return is_due_first(pod, snapshot)


def is_due_first(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether a job must start now to be on time, and due dates take precedence over limits."""
    due_dates_first = snapshot.envelope.precedence is Precedence.DUE_DATE
    return (
        due_dates_first and pod.due_at is not None and snapshot.now >= latest_start(pod, snapshot)
    )


class Admission:
    """For the pods of one cycle, under a grid limit."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._snapshot = ledger, ledger.snapshot

    def must_fit(self, pod: Pod) -> bool:
        """Whether the pod must stay within the envelope.

        A tenant writes the annotations that exempt its job, so they hold only until another
        namespace, whose jobs hold less, is waiting for power.
        """
        if not is_exempt(pod, self._snapshot):
            return True
        if not pod.takes_turns:
            return False
        others = {name for name, priority in self._held if priority >= pod.priority}
        if not others - {pod.namespace}:
            return False
        shares = Shares(self._snapshot.cluster)
        return min(map(shares.of, others)) < shares.of(pod.namespace)

    def allows(self, pod: Pod) -> Mask:
        """The nodes on which the pod stays inside, counting the waking of those that are off."""
        return self._ledger.starting_watts(pod) <= self.spare_watts

    @property
    def spare_watts(self) -> float:
        """The headroom, less what throttles and caps withhold: freed power is theirs first."""
        return self._ledger.headroom_watts - self._owed_watts

    @cached_property
    def _owed_watts(self) -> float:
        return self._ledger.withheld_watts + sum(
            self._ledger.lifting_watts(pod, math.inf)
            for pod in self._snapshot.cluster.throttled.values()
            if self._snapshot.runs_here(pod)
        )

    @cached_property
    def _held(self) -> set[tuple[str, int]]:
        """The namespace and priority of each pod that is held for want of power."""
        return {
            (pod.namespace, pod.priority)
            for pod in self._snapshot.waiting()
            if pod.hold and pod.hold.cause is Wait.ENVELOPE
        }
