"""Corrects the model by the meters, without mistaking their lag for the model's error.

A reading reflects some moment of the last minute. Taken at face value just after a throttle, it
would say that nothing was saved, and the same watts would be cut again.
"""

from dataclasses import dataclass

from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger

# Meters and CPU metrics show a change within this long.
LAG_SECONDS = 60.0
# The model's error is remembered over about this long.
ERROR_MEMORY_SECONDS = 600.0


@dataclass
class Gauge:
    error_watts: float | None = None  # to add to the model's; None before the first reading
    _usual_error: float | None = None
    _modelled: tuple[tuple[float, float], ...] = ()  # (time, watts); replaced whole, for threads

    def read(self, snapshot: Snapshot) -> None:
        """Take in the meters."""
        if not snapshot.readings.node_watts:
            self.error_watts = None
            return
        since = snapshot.now - self._modelled[-1][0] if self._modelled else 0.0
        self.note(snapshot)
        recent, measured = [watts for _, watts in self._modelled], Ledger(snapshot).drawn_watts
        usual = measured - recent[-1] if self._usual_error is None else self._usual_error
        error = self.error_watts = min(max(usual, measured - max(recent)), measured - min(recent))
        self._usual_error = usual + (error - usual) * min(since / ERROR_MEMORY_SECONDS, 1.0)

    def note(self, snapshot: Snapshot) -> None:
        """Remember what the model says now, which a later reading may reflect."""
        if snapshot.readings.node_watts:
            recent = (each for each in self._modelled if each[0] >= snapshot.now - LAG_SECONDS)
            self._modelled = (*recent, (snapshot.now, Ledger(snapshot).modelled_watts))
