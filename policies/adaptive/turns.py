"""From the program's totals and prices to a turn and a price for each job."""

import numpy as np

from policies.adaptive.fleet import Kind
from policies.adaptive.parameters import PARAMETERS
from policies.adaptive.plan import JobPlan, Prices
from policies.adaptive.slots import Slots
from policies.adaptive.work import Work
from policies.model.arrays import Floats, Ints, Mask
from policies.model.pod import Pod
from policies.model.workloads import units

MOST_BROUGHT_FORWARD = 200


def share_out(work: Work, group: Ints, under_way: Floats, slots: Slots) -> Floats:
    """Give jobs their turns, in order, from the share of each group under way by each slot."""
    order = group.argsort(kind="stable")
    totals = np.bincount(group, work.cores, len(under_way))
    ahead = np.empty(len(work))
    ahead[order] = work.cores[order].cumsum() - work.cores[order] / 2
    place = (ahead - (totals.cumsum() - totals)[group]) / totals[group]
    turns: Floats = slots.edges[(under_way[group] < place[:, None] - 1e-6).sum(axis=1)]
    return np.maximum(turns, work.release)


def together(pods: list[Pod], turns: Floats) -> Floats:
    """Give all members of a gang the turn of the middle one."""
    index, turns = {pod.key: at for at, pod in enumerate(pods)}, turns.copy()
    for gang in units(pod for pod in pods if pod.gang):
        members = [index[pod.key] for pod in gang]
        turns[members] = np.sort(turns[members])[len(members) // 2]
    return turns


def bring_forward(
    work: Work, turns: Floats, among: Mask, slots: Slots, planned: Floats, kind: Kind, pue: float
) -> Floats:
    """Move jobs to the earliest slot in which their power costs no more than at their turn.

    The program may trickle a job into a few spare cores. Where no more room is about to come free,
    that turn would slide on with every plan.
    """
    turns = turns.copy()
    held = np.flatnonzero(among & (turns > work.release))
    for job in held[turns[held].argsort(kind="stable")][:MOST_BROUGHT_FORWARD]:
        cores, seconds = work.cores[job], work.seconds[job].mean()
        watts = pue * (kind.idle_watts + cores * kind.watts_per_core_below)
        starts = np.unique(np.clip(slots.edges, work.release[job], turns[job]))
        running = slots.covered(np.full(len(starts), seconds), starts - slots.edges[0])
        others = planned - watts * running[-1]  # `planned` has the job in it, about its turn
        grid = others + watts - slots.renewable_watts
        costs = running @ (slots.seconds * slots.tariff * np.clip(grid / watts, 0, 1))
        within = running @ (grid > slots.limit_watts) == 0
        as_good = within & (costs <= costs[-1] + 1e-4 * seconds)
        if as_good.any():
            first = as_good.argmax()
            turns[job], planned = starts[first], others + watts * running[first]
    return turns


def job_plans(pods: list[Pod], work: Work, prices: Prices, turns: Floats | None) -> list[JobPlan]:
    """Without `turns`, each job takes the start that the prices make cheapest for it."""
    slots = prices.slots
    turns = _cheapest_starts(work, prices) if turns is None else turns
    # The program counts single cores only, so it cannot promise room to a pod that needs more.
    patient = np.array([not _is_choosy(pod) for pod in pods], dtype=bool)
    patient &= work.latest > prices.turnover_at
    at_turn = work.running(slots, turns - slots.edges[0])
    patient &= at_turn @ (slots.seconds * (prices.watt - PARAMETERS.waste)) > 0

    later = _later_prices(work, prices)
    numbers = (work.cores, work.mean_seconds, turns, work.latest, patient, later)
    curves = (work.running(slots), work.pinning(slots), slots.covered(work.longest))
    rows = zip(*(each.tolist() for each in numbers), *curves, strict=True)
    return [JobPlan(*row) for row in rows]


def _is_choosy(pod: Pod) -> bool:
    return bool(pod.constraints.choosy or pod.extended or pod.gang)


def _cheapest_starts(work: Work, prices: Prices) -> Floats:
    slots = prices.slots
    starts = np.clip(slots.edges[:-1], work.release[:, None], work.latest[:, None])
    spent = np.append(0.0, (prices.core * slots.seconds).cumsum())
    ends = starts[..., None] + work.seconds[:, None]
    costs = np.interp(ends, slots.edges, spent).mean(axis=2) - np.interp(starts, slots.edges, spent)
    waited = PARAMETERS.impatience * prices.core[-1] * slots.elapsed[:-1] / slots.elapsed[-2]
    cheapest = (costs + np.outer(work.mean_seconds, waited)).argmin(axis=1)
    turns: Floats = starts[np.arange(len(work)), cheapest]
    return turns


def _later_prices(work: Work, prices: Prices) -> Floats:
    """The dearest core that each job would need to do all its work in its cheapest later slots."""
    slots, seconds = prices.slots, work.mean_seconds
    window = work.latest - slots.edges[0] + seconds
    offered = np.diff(np.minimum(np.append(slots.elapsed[1:-1], np.inf), window[:, None]))
    order = prices.core[1:].argsort(kind="stable")
    too_few = (offered[:, order].cumsum(axis=1) < seconds[:, None]).sum(axis=1)
    no_time = PARAMETERS.breach_price * prices.core[-1]
    dearest: Floats = np.append(prices.core[1:][order], no_time)[too_few]
    return dearest
