"""Whether a curtailment was met, by one rule for the operator, the simulator and a rehearsal."""

from dataclasses import dataclass

from policies.model.arrays import Floats
from policies.model.envelope import Curtailment

# Less than this above a limit is rounding.
TOLERANCE_WATTS = 0.5
# The time over the limit that is forgiven: the time to react, and a share for services' swings.
REACTION_SECONDS, FORGIVEN_SHARE = 10.0, 0.01


@dataclass
class Compliance:
    """What has been seen of one window."""

    seen_seconds: float = 0.0
    over_seconds: float = 0.0
    over_joules: float = 0.0
    peak_watts: float = 0.0

    @property
    def met(self) -> bool:
        forgiven = REACTION_SECONDS + FORGIVEN_SHARE * self.seen_seconds
        return self.over_seconds <= min(forgiven, self.seen_seconds / 2)

    def add(self, window: Curtailment, start: float, end: float, grid_watts: float) -> None:
        """Count a steady draw, as far as it lies in the window."""
        if (seconds := min(end, window.end) - max(start, window.start)) <= 0:
            return
        self.seen_seconds += seconds
        self.peak_watts = max(self.peak_watts, grid_watts)
        if (excess := grid_watts - window.limit_watts) > TOLERANCE_WATTS:
            self.over_seconds += seconds
            self.over_joules += excess * seconds


def compliance_of(window: Curtailment, edges: Floats, grid_watts: Floats) -> Compliance:
    """For a draw that is known throughout: `grid_watts[i]` from `edges[i]` to `edges[i + 1]`."""
    found = Compliance()
    first, last = edges[1:-1].searchsorted([window.start, window.end])
    for step in range(first, last + 1):
        found.add(window, float(edges[step]), float(edges[step + 1]), float(grid_watts[step]))
    return found
