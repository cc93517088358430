"""When a site plans, and for how long its pods may wait for a plan."""

import math
import time
from dataclasses import dataclass, field

from controller.background import BUSY_REST
from policies.cycle import Cycle
from policies.model.plan import Plan
from policies.model.snapshot import Snapshot

# Only a job with time to spare ever waits for a plan, and never for a solve longer than this.
PATIENCE_SECONDS = 30.0
RETRY_SECONDS = 10.0
LEAST_REST_SECONDS = 0.2  # lets a burst of new jobs share a plan
LONG_REST_SECONDS = 2.0  # likewise, while they keep coming


@dataclass
class Planning:
    plan: Plan | None = None
    edited: bool = False  # the envelope has changed since the plan was begun
    unplanned: set[str] = field(default_factory=set)  # jobs that no finished solve has seen
    failed: bool = False
    began_at: float | None = None  # of the solve that is running
    _rest_until: float = -math.inf
    _solving_for: frozenset[str] = frozenset()
    _solving_afresh: bool = False

    @property
    def overdue(self) -> bool:
        return self.began_at is not None and time.monotonic() - self.began_at > PATIENCE_SECONDS

    @property
    def on_its_way(self) -> bool:
        """Whether a plan is coming for new jobs, or for an edited envelope."""
        awaited = bool(self.unplanned) or self.edited or self._solving_afresh
        return awaited and not self.failed and not self.overdue

    @property
    def wanted(self) -> bool:
        """Whether to ask `is_due` now, and not only once a second."""
        rested = time.monotonic() >= self._rest_until
        return self.began_at is None and (self.edited or (rested and bool(self.unplanned)))

    def current(self, now: float) -> Plan | None:
        """Return the last plan, even if it has expired, unless the next one is overdue."""
        if self.plan is not None and self.overdue and now >= self.plan.expires_at:
            return None
        return self.plan

    def is_due(self, cycle: Cycle, snapshot: Snapshot) -> bool:
        if cycle.policy.planner is None:
            self.unplanned, self.edited = set(), False
            return False
        if self.began_at is not None:
            return False
        if self.edited:
            return True
        if time.monotonic() < self._rest_until:
            return False
        if cycle.plan_is_due(snapshot):
            return True
        self.unplanned.clear()
        return False

    def begin(self) -> Plan | None:
        """Returns the plan to build on: none if it was made for another envelope."""
        earlier = None if self.edited else self.plan
        self._solving_afresh = self.edited
        self.began_at, self.edited = time.monotonic(), False
        self._solving_for = frozenset(self.unplanned)
        return earlier

    def finish(self, plan: Plan | None) -> None:
        """End a solve. None means that it failed, and pods start as if there were no planner."""
        now = time.monotonic()
        took = now - (self.began_at or now)
        self.plan, self.failed, self.began_at = plan, plan is None, None
        self.unplanned -= self._solving_for
        self._solving_afresh = False
        rest = min(BUSY_REST * took, max(took, LONG_REST_SECONDS)) if self.unplanned else took
        self._rest_until = now + max(rest, RETRY_SECONDS if self.failed else LEAST_REST_SECONDS)
