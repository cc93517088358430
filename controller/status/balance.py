"""Where a site's power is coming from at this moment."""

from dataclasses import dataclass

import numpy as np

from controller.api.status import Basis
from policies.model.arrays import Floats
from policies.model.cluster import CPU
from policies.model.snapshot import Snapshot
from policies.power.curves import envelope_watts, modelled_watts, watts_when_on

IDLE = "(idle)"


@dataclass(frozen=True, slots=True)
class Balance:
    """In watts, with PUE. Renewable power is used first, then the battery, then the grid."""

    draw: float
    measured: float  # the part of `draw` that meters reported
    modelled: float
    baseline: float
    renewable: float  # on offer
    battery: float  # used
    allowed: float
    basis: Basis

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
    members, envelope = snapshot.members, snapshot.envelope
    modelled, metered = modelled_watts(snapshot.cluster), _metered(snapshot)
    has_meter = members & ~np.isnan(metered)
    measured = float(metered[has_meter].sum()) * envelope.pue
    draw = measured + float(modelled[members & ~has_meter].sum()) * envelope.pue
    deficit = max(draw - snapshot.renewable_watts, 0.0)
    can_give = envelope.battery.max_watts if envelope.battery and snapshot.battery_wh else 0.0
    basis: Basis = "Measured" if (has_meter == members).all() else "Mixed"
    return Balance(
        draw=draw,
        measured=measured,
        modelled=float(modelled[members].sum()) * envelope.pue,
        baseline=_spread_watts(snapshot) * envelope.pue,
        renewable=snapshot.renewable_watts,
        battery=min(deficit, can_give),
        allowed=envelope_watts(snapshot),
        basis=basis if has_meter.any() else "Modelled",
    )


def namespace_shares(snapshot: Snapshot) -> dict[str, float]:
    """Each namespace's share of the draw: a node's goes to its pods by the CPU that they use."""
    cluster, metered = snapshot.cluster, _metered(snapshot)
    watts = np.where(np.isnan(metered), modelled_watts(cluster), metered)
    total = watts[snapshot.members].sum()
    shares: dict[str, float] = {}
    for node in snapshot.nodes(snapshot.members & (watts > 0)):
        share = float(watts[cluster.rows[node.name]] / total)
        uses = [(pod.namespace, cluster.use(pod)) for pod in cluster.pods_on(node.name)]
        load = sum(cores for _, cores in uses)
        for namespace, cores in uses if load > 0 else [(IDLE, 1.0)]:
            shares[namespace] = shares.get(namespace, 0.0) + share * cores / (load or 1.0)
    return shares


def _metered(snapshot: Snapshot) -> Floats:
    """NaN for a node that does not report."""
    rows = snapshot.cluster.rows
    watts = np.full(len(rows), np.nan)
    for name, measured in snapshot.readings.node_watts.items():
        if name in rows:
            watts[rows[name]] = measured
    return watts


def _spread_watts(snapshot: Snapshot) -> float:
    """With every node on and equally loaded, as kube-scheduler alone would have them."""
    cluster, members = snapshot.cluster, snapshot.members
    cores = cluster.allocatable[CPU]
    share = cluster.load[members].sum() / max(cores[members].sum(), 1e-9)
    return float(watts_when_on(cluster, cores * max(share, 0.0))[members].sum())
