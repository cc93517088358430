"""Taking watts away: from the pods that lose the least by it."""

from collections.abc import Iterator

from policies.framework.transaction import Transaction
from policies.model.indexes.gangs import Gangs
from policies.model.reasons import Reason, Why
from policies.policy import Size
from policies.power.tally import Tally
from policies.resize.costs import Cut, Harm
from policies.resize.sizes import LEAST_CUT, millicores_below, pause, resize

# Cuts go down to this share of the envelope. The gap absorbs noise, which would otherwise cause a
# resize every cycle.
SHED_TO = 0.99
CONSEQUENCES = {
    Harm.NONE: Why.LOSES_NOTHING,
    Harm.SLACK: Why.CAN_CATCH_UP,
    Harm.LATE: Why.MAY_BE_LATE,
    Harm.QOS: Why.LAST_RESORT,
}


def shed(
    transaction: Transaction, tally: Tally, cuts: list[Cut], target_watts: float, cause: Reason
) -> None:
    """Make the cheapest of `cuts`, as far as it takes to bring the tally down to the target."""
    before = {cut.pod.key: tally.use(cut.pod) for cut in cuts}
    cluster = transaction.snapshot.cluster
    made = _choose(tally, cuts, target_watts, cluster.gangs)
    paused = {cut.pod.key for cut, _ in made if cut.pauses}
    # A pause cannot be made in part, so it may save enough to spare some throttles.
    for cut, taken in reversed(made):
        if paused and cut.pod.key not in paused:
            tally.change(cut.pod, tally.cores_within(cut.pod, 0.0, taken, target_watts))
    for key, cut in {cut.pod.key: cut for cut, _ in made}.items():
        if key in paused:
            if not cluster.pods[key].terminating:  # as it is if its gang has just been paused
                transaction.propose(*pause([key], cluster, cause))
        elif tally.use(cut.pod) <= before[key] - LEAST_CUT / 2:
            limit = min(max(millicores_below(tally.use(cut.pod)), cut.floor), cut.pod.cpu_limit)
            resize(transaction, Size(key, CONSEQUENCES[cut.harm](cause=cause), limit=limit))


def _choose(
    tally: Tally, cuts: list[Cut], target_watts: float, gangs: Gangs
) -> list[tuple[Cut, float]]:
    """The cuts to make, each with the cores that it takes. Lowers the tally."""
    made: list[tuple[Cut, float]] = []
    stopped = set()
    for together in _in_rank(cuts, gangs):
        if tally.watts <= target_watts:
            break
        cut = together[0]
        if cut.pod.key in stopped or not any(_saves(each, tally) for each in together):
            continue
        if cut.pauses:
            for each in together:
                made.append((each, tally.use(each.pod)))
                tally.stop(each.pod)
                stopped.add(each.pod.key)
        else:
            most = tally.use(cut.pod) - cut.floor
            taken = -tally.cores_within(cut.pod, -most, -LEAST_CUT, target_watts)
            tally.change(cut.pod, -taken)
            made.append((cut, taken))
    return made


def _in_rank(cuts: list[Cut], gangs: Gangs) -> Iterator[list[Cut]]:
    """A gang is paused in the turn of its dearest member, and only if every member may be."""
    pauses: dict[str, tuple[int, list[Cut]]] = {}
    for cut in sorted(cuts, key=lambda cut: cut.rank):
        if not (cut.pauses and (gang := cut.pod.gang)):
            yield [cut]
            continue
        if gang.name not in pauses:
            pauses[gang.name] = len(gangs.running(cut.pod)), []
        members, reached = pauses[gang.name]
        reached.append(cut)
        if len(reached) == members:
            yield reached


def _saves(cut: Cut, tally: Tally) -> bool:
    cores = tally.use(cut.pod) - cut.floor
    return cores >= LEAST_CUT or bool(cut.pauses and tally.device_watts(cut.pod))
