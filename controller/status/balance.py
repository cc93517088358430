"""Where a site's power is coming from at this moment."""

from dataclasses import dataclass

import numpy as np

from controller.api.status import Basis
from controller.saving.sample import evenly
from policies.model.node import NO_PROFILE
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger


@dataclass(frozen=True, slots=True)
class Balance:
    """In watts, with PUE. Renewable power is used first, then the battery, then the grid."""

    draw: float
    measured: float  # the part of `draw` that meters reported
    modelled: float
    baseline: float
    renewable: float  # on offer
    battery: float  # used
    grid_limit: float
    allowed: float
    basis: Basis
    uncounted_nodes: int  # with neither a profile nor a meter

    @property
    def sources(self) -> dict[str, float]:
        green = min(self.draw, self.renewable)
        return {"renewable": green, "battery": self.battery, "grid": self.grid}

    @property
    def grid(self) -> float:
        return max(self.draw - self.renewable - self.battery, 0.0)

    @property
    def green_share(self) -> float:
        return 1 - self.grid / self.draw if self.draw else float(self.renewable > 0)

    @property
    def excess(self) -> float:
        return max(self.draw - self.allowed, 0.0)


def balance(snapshot: Snapshot) -> Balance:
    ledger, members, envelope = Ledger(snapshot), snapshot.members, snapshot.envelope
    draw, has_meter = ledger.drawn_watts, members & ~np.isnan(ledger.measured_by_node)
    unprofiled = snapshot.cluster.rows_by_profile().get(NO_PROFILE, np.zeros(0, dtype=np.intp))
    deficit = max(draw - snapshot.renewable_watts, 0.0)
    can_give = envelope.battery.max_watts if envelope.battery and snapshot.battery_wh else 0.0
    basis: Basis = "Measured" if (has_meter == members).all() else "Mixed"
    return Balance(
        draw=draw,
        measured=ledger.total(np.nan_to_num(ledger.measured_by_node)),
        modelled=ledger.modelled_watts,
        baseline=evenly(snapshot, members, float(snapshot.cluster.load[members].sum())),
        renewable=snapshot.renewable_watts,
        battery=min(deficit, can_give),
        grid_limit=ledger.grid_limit_watts,
        allowed=ledger.entitled_watts,
        basis=basis if has_meter.any() else "Modelled",
        uncounted_nodes=int(np.count_nonzero((members & ~has_meter)[unprofiled])),
    )
