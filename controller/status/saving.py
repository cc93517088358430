"""Turns a site's saving into amounts for its daily accounts."""

import heapq
from collections.abc import Mapping

from controller.api.accounts import ASSUMED, LEVERS, NEEDS_DRIVERS, QUANTITIES, SAVED, WOULD_SAVE
from controller.saving.meter import Meter
from controller.saving.sample import Sample, Sampler
from controller.scheduler.sites.site import Site
from policies.model.estimator import DAY_SECONDS
from policies.model.snapshot import Snapshot

# Of the namespaces under the assumed policy, the largest are named: at each moment, and in a day.
NAMED_AT_ONCE, NAMED_IN_A_DAY = 10, 100


class SavingAccount:
    def __init__(self, site: Site) -> None:
        self._site, self._sampler, self._meter = site, Sampler(), Meter()
        self._terms: object = None  # on which the meter's past was counted
        self._day, self._named = 0.0, set[str]()

    def sample(self, snapshot: Snapshot) -> Sample | None:
        """Of the real cluster, which only counts under Enforce. Call it in a thread, on a copy."""
        return self._sampler(snapshot) if self._site.enforced else None

    def amounts(self, real: Sample | None, snapshot: Snapshot, seconds: float) -> dict[str, float]:
        """What the last `seconds` add, by the keys of `Day.saving`."""
        shadow, envelope = self._site.shadow, snapshot.envelope
        # An unknown price counts as nothing, so a wait from a known one into it would seem to pay.
        rates = envelope.price, envelope.carbon
        terms = shadow, [each is not None and each.covers(snapshot.now) for each in rates]
        if terms != self._terms or not seconds:  # or a gap
            self._terms, self._meter = terms, Meter()
        sample, kind = (shadow.sample, WOULD_SAVE) if shadow else (real, SAVED)
        if sample is None or not (seconds and snapshot.members.any()):
            return {}
        saved = self._meter.read(sample, snapshot, seconds)
        rows = dict(zip(LEVERS, saved.parts, strict=True))
        rows |= {NEEDS_DRIVERS: saved.by_drivers} if shadow else {}
        amounts = {
            f"{kind}.{lever}.{quantity}": float(amount)
            for lever, row in rows.items()
            for quantity, amount in zip(QUANTITIES, row, strict=True)
        }
        if shadow and shadow.assumed_in:
            amounts[ASSUMED] = seconds
            for lever, shares in (("sizing", saved.sizing), ("shifting", saved.shifting)):
                for name in self._largest(shares, shadow.assumed_in, snapshot.now):
                    amounts[f"{ASSUMED}.{lever}.{name}"] = shares[name]
        return amounts

    def _largest(self, shares: Mapping[str, float], among: set[str], now: float) -> list[str]:
        if now // DAY_SECONDS != self._day:
            self._day, self._named = now // DAY_SECONDS, set()
        names = (name for name in shares.keys() & among if abs(shares[name]) > 1e-12)
        largest = heapq.nlargest(NAMED_AT_ONCE, names, key=lambda name: abs(shares[name]))
        if len(self._named) < NAMED_IN_A_DAY:
            self._named.update(largest)
        return [name for name in largest if name in self._named]
