"""Whether each source of measurements or forecasts works, in words for a status."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.api.base import Condition, condition

SEE_LOG = "failed; see the operator's log"


@dataclass(frozen=True, slots=True)
class Health:
    source: str
    ok: bool
    message: str  # free of ages and readings, so that a status is rewritten only on a change


def summarised(kind: str, sources: Sequence[Health], failing_reason: str) -> Condition:
    """True if every source works; otherwise the message is about those that do not."""
    failing = [each for each in sources if not each.ok]
    message = "; ".join(f"{each.source}: {each.message}" for each in failing or sources)
    return condition(kind, not failing, failing_reason if failing else "Working", message)
