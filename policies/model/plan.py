"""What the slow planner hands to the fast path."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from policies.model.actions import Wait
from policies.model.reasons import Reason, Why
from policies.model.series import Series


@dataclass(frozen=True, slots=True)
class Start:
    """When a waiting pod is to start. `at` is infinite if the plan found no room for it."""

    at: float
    reason: Reason  # completes "held until 11:20 ...", such as "for renewable power"
    ends_at: float | None = None
    node: str | None = None  # a preference; the fast path takes another if it no longer fits
    cpu_limit: float | None = None  # start throttled
    cpu_request: float | None = None  # start with a lowered request
    cause: Wait = Wait.GREEN_POWER


# Neither starts a pod nor tells anyone that it is held.
UNDECIDED = Start(math.inf, Why.UNPLANNED())


@dataclass(frozen=True)
class Plan:
    made_at: float
    expires_at: float  # plan again by then, even if nothing else changes
    starts: Mapping[str, Start] = field(default_factory=dict)  # by pod key
    demand: Series | None = None  # the site's planned draw in watts
    supply: Series | None = None  # the renewable watts that it counted on
