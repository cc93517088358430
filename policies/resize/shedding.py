"""Taking watts away: from empty nodes, then from the pods that lose the least by it."""

import math

from policies.framework.transaction import Transaction
from policies.model.actions import Evict, PowerOff, Resize
from policies.model.pod import Pod
from policies.model.wording import cores
from policies.power.curves import modelled_watts
from policies.resize.costs import Cut, Harm
from policies.resize.draw import Draw

# A cut of less than this many cores is not worth a resize.
LEAST_CUT = 0.02
CONSEQUENCES = {
    Harm.NONE: "it loses nothing by that",
    Harm.SLACK: "it has time to catch up",
    Harm.LATE: "it may miss its due date",
    Harm.QOS: "no job could give up enough",
}


def stop_empty_nodes(transaction: Transaction, excess_watts: float) -> bool:
    """Power off empty nodes, hungriest first, without waiting for `nodePower.idleAfter`."""
    snapshot = transaction.snapshot
    cluster = snapshot.cluster
    nodes = snapshot.nodes(snapshot.usable() & (cluster.workloads < 1))
    if not nodes:
        return False
    drawn = modelled_watts(cluster)
    saves = {node.name: drawn[cluster.rows[node.name]] - node.profile.off_watts for node in nodes}
    before = len(transaction.actions)
    for name in sorted(saves, key=lambda name: -saves[name]):
        if excess_watts <= 0 or saves[name] <= 0:
            break
        if transaction.propose(
            PowerOff(name, "it is empty and the site is over its power envelope")
        ):
            excess_watts -= saves[name] * snapshot.envelope.pue
        else:
            transaction.kept_on[name] = transaction.refused[-1][1]
    return len(transaction.actions) > before


def shed(
    transaction: Transaction, draw: Draw, cuts: list[Cut], target_watts: float, why: str
) -> None:
    """Make the cheapest of `cuts`, as far as it takes to bring the draw down to the target."""
    level = {cut.pod.key: draw.use(cut.pod) for cut in cuts}
    made = _choose(draw, cuts, level, target_watts)
    paused = {cut.pod.key for cut, _ in made if cut.pauses}
    # A pause cannot be made in part, so it may save enough to spare some throttles.
    for cut, taken in reversed(made):
        if paused and cut.pod.key not in paused:
            spared = draw.cores_within(cut.pod, 0.0, taken, target_watts)
            draw.change(cut.pod, spared)
            level[cut.pod.key] += spared
    for cut in {cut.pod.key: cut for cut, _ in made}.values():
        pod = cut.pod
        if pod.key in paused:
            transaction.propose(Evict(pod.key, f"paused {why}; it resumes from its checkpoint"))
        elif level[pod.key] <= draw.use(pod) - LEAST_CUT / 2:
            limit = max(math.floor(level[pod.key] * 1000) / 1000, cut.floor)
            reason = f"throttled to {cores(limit)} {why}; {CONSEQUENCES[cut.harm]}"
            transaction.propose(_throttle(pod, limit, reason))


def _choose(
    draw: Draw, cuts: list[Cut], level: dict[str, float], target_watts: float
) -> list[tuple[Cut, float]]:
    """The cuts to make, each with the cores that it takes. Lowers `level` and the tally."""
    made = []
    for cut in sorted(cuts, key=lambda cut: cut.rank):
        if draw.watts <= target_watts:
            break
        pod = cut.pod
        taken = level[pod.key] - cut.floor
        if cut.pauses:
            devices = draw.device_watts(pod)
            if not devices and draw.use(pod) < LEAST_CUT:
                continue
            draw.watts -= devices
        elif taken < LEAST_CUT:
            continue
        else:
            taken = -draw.cores_within(pod, -taken, -LEAST_CUT, target_watts)
        draw.change(pod, -taken)
        level[pod.key] -= taken
        made.append((cut, taken))
    return made


def _throttle(pod: Pod, limit: float, reason: str) -> Resize:
    limit = min(limit, pod.cpu_limit)
    return Resize(pod.key, min(pod.cpu_request, limit), limit, reason)
