"""Slowing and pausing running jobs whose work costs less later than now.

A node's cores get dearer past its best load, and the site's watts past its renewable power. Cores
are taken from jobs in the order of what that saves for each watt, for as long as it pays.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from policies.adaptive.packing import Packer, Packing
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.plan import JobPlan
from policies.adaptive.work import last_moment, may_give_way, slows, unbroken_seconds
from policies.model.cluster import CPU
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.policy import Pause, Policy, Size
from policies.power.gauge import LAG_SECONDS
from policies.power.ledger import Ledger
from policies.resize.shedding import SHED_TO

# A job that uses this share of its limit may want any amount more.
AT_LIMIT = 0.98
# The price of cores that a job gives up only for the peak. Those with the most time left go first.
NEVER_PAYS = 1e4


class _Offer(NamedTuple):
    """Cores that a job can give up, and what each will cost when it makes up for them."""

    price: float
    key: str
    cores: float


class _Cut(NamedTuple):
    price: float  # of a watt, above which the cut pays
    key: str
    cores: float
    watts: float
    past_best_load: bool


class _Pace(NamedTuple):
    cores: float  # none: a pause
    until: float
    cause: Reason


@dataclass
class Pacer:
    packer: Packer
    _paces: dict[str, _Pace] = field(default_factory=dict)
    _set_for: tuple[float, float] | None = None  # a plan and a period

    def limit(self, pod: Pod, snapshot: Snapshot) -> float:
        """The resizer lifts a throttle this far."""
        pace = self._current(snapshot).get(pod.key)
        if pace and snapshot.now < pace.until and may_give_way(pod, snapshot.now):
            return max(pace.cores, pod.least_cpu or 0.0)
        return pod.declared_limit

    def sizes(self, policy: Policy, snapshot: Snapshot) -> Iterator[Size | Pause]:
        cluster = snapshot.cluster
        for key, pace in self._current(snapshot).items():
            pod = cluster.pods.get(key)
            if pod is None or pod.node is None or pod.terminating or snapshot.stale:
                continue
            least_cut, used = PARAMETERS.least_resize * pod.cpu, cluster.use(pod)
            if not pace.cores and unbroken_seconds(pod, snapshot.now) == 0:
                yield Pause(key, pace.cause)
            elif used - pace.cores >= least_cut and slows(pod):
                limit = self.limit(pod, snapshot)
                if used - limit >= least_cut:
                    yield Size(key, Why.CAN_CATCH_UP(cause=pace.cause), limit=limit)

    def _current(self, snapshot: Snapshot) -> dict[str, _Pace]:
        if (packing := self.packer.of_plan(snapshot)) is None:
            return {}
        moment = packing.period(snapshot.now)
        if _is_over_peak(packing, snapshot):  # then it looks again as soon as metrics allow
            moment = packing.plan.made_at, -(snapshot.now // LAG_SECONDS)
        if moment != self._set_for:
            self._set_for = moment
            self._paces = _paces(snapshot, self.packer.current(snapshot) or packing)
        return self._paces


def _paces(snapshot: Snapshot, packing: Packing) -> dict[str, _Pace]:
    cluster, prices, pue = snapshot.cluster, packing.plan.prices, snapshot.envelope.pue
    ledger = Ledger(snapshot)
    cuts: list[_Cut] = []
    left: dict[str, float] = {}
    grid_watts = ledger.committed_watts - snapshot.renewable_watts  # if no job were slowed
    for row in np.flatnonzero(snapshot.usable() & ~snapshot.empty()).tolist():
        jobs = [pod for pod in cluster.pods_on(cluster.nodes[row].name) if pod.is_batch]
        left |= {pod.key: _wants(pod, snapshot) for pod in jobs}
        load, withheld = cluster.load[row], sum(left[pod.key] - cluster.use(pod) for pod in jobs)
        grid_watts += ledger.watts_between(row, load, withheld) if withheld else 0.0
        offers = (_offer(pod, left[pod.key], snapshot, packing) for pod in jobs)
        cuts += _cuts(sorted(filter(None, offers)), row, load + withheld, snapshot, packing)

    # With a battery, a watt is worth the same whether it would be stored or taken from the store.
    green, grid = PARAMETERS.green_price, float(prices.slots.tariff[0])
    if snapshot.envelope.battery:
        green = grid = min(float(prices.watt[0]), grid)
    paces = {}
    # Cuts aim a little under the peak, since each wobble above it would raise it for good.
    peak = packing.plan.peak_watts * SHED_TO + ledger.own_watts - snapshot.renewable_watts
    for cut in sorted(cuts):
        share = 1.0 if cut.price < green else min(grid_watts / pue / cut.watts, 1.0)
        if not (pays := cut.price < max(grid, green)):
            share = (grid_watts - peak) / pue / cut.watts
            worth_a_resize = 2 * PARAMETERS.least_resize * cluster.pods[cut.key].cpu / cut.cores
            share = min(max(share, worth_a_resize), 1.0) if share > 0 else 0.0
        if share <= 0:
            break
        left[cut.key] -= share * cut.cores
        grid_watts -= share * cut.watts * pue
        pod = cluster.pods[cut.key]
        cause = Why.PAST_BEST_LOAD(node=pod.node) if cut.past_best_load else prices.why
        until = packing.job(pod, snapshot).latest if pays else last_moment(pod, snapshot)
        paces[cut.key] = _Pace(round(left[cut.key], 3), until, cause if pays else Why.KEEPS_PEAK())
    return paces


def _is_over_peak(packing: Packing, snapshot: Snapshot) -> bool:
    if packing.plan.peak_watts == math.inf:
        return False
    ledger = Ledger(snapshot)
    return ledger.committed_watts - ledger.own_watts > packing.plan.peak_watts


def _wants(pod: Pod, snapshot: Snapshot) -> float:
    used = snapshot.cluster.use(pod)
    return max(pod.peak_cpu, used) if pod.throttled and used >= AT_LIMIT * pod.cpu_limit else used


def _offer(pod: Pod, wants: float, snapshot: Snapshot, packing: Packing) -> _Offer | None:
    job, now = packing.job(pod, snapshot), snapshot.now
    if pod.terminating or not may_give_way(pod, now):
        return None
    spare = wants - (pod.least_cpu or 0.0) if slows(pod) else 0.0
    if now >= job.latest:
        if spare <= 0 or packing.plan.peak_watts == math.inf:
            return None
        hours_left = (last_moment(pod, snapshot) - now) / 3600
        if hours_left <= 0:
            return None
        return _Offer(NEVER_PAYS * (1 + 1 / (1 + hours_left)), pod.key, spare)
    price = job.later_price * (1 if pod.throttled else 1 + PARAMETERS.least_gain)
    sits_out = min(job.turn, job.latest) - now >= PARAMETERS.least_pause_seconds
    if sits_out and unbroken_seconds(pod, now) == 0:
        return _Offer(price, pod.key, wants)
    if spare <= 0:
        return None
    if not pod.interruptible:
        price += _keeping_on(job, packing.rows[pod.node or ""], packing)
    return _Offer(price, pod.key, spare)


def _keeping_on(job: JobPlan, row: int, packing: Packing) -> float:
    """For each core: a slowed job ends later, and may then be all that keeps its node on."""
    if packing.for_services[row]:
        return 0.0
    others_gone = np.minimum(packing.committed.emptied[row] / np.maximum(1 - job.pinning, 1e-9), 1)
    wasted = others_gone * (1 - packing.wanted[row]) * packing.plan.prices.watt
    ends = job.running[:-1] - job.running[1:]
    return float(packing.curves.idle_watts[row] * (wasted[1:] @ ends)) / job.cores


def _cuts(
    offers: list[_Offer], row: int, load: float, snapshot: Snapshot, packing: Packing
) -> Iterator[_Cut]:
    """Down one node's curve, with the job whose work is cheapest later going first."""
    curves = packing.curves
    below, above = curves.watts_per_core_below[row], curves.watts_per_core_above[row]
    parts = (
        (
            snapshot.cluster.allocatable[CPU][row],
            math.inf,
        ),  # past this services would be slowed too
        (curves.best_cores[row], above),
        (0.0, below),
    )
    for offer in offers:
        end = load - offer.cores
        for floor, saves in parts:
            if (cores := load - max(floor, end)) > 0 and min(saves, above) > 0:
                yield _Cut(
                    offer.price / saves, offer.key, cores, cores * min(saves, above), floor > 0
                )
                load -= cores
