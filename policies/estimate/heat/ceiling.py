"""What the envelope's temperature ceiling allows, whichever policy asks."""

import math

import numpy as np

from policies.model.arrays import Floats, Mask
from policies.model.heat import Heat
from policies.model.node import NodeState, PowerProfile
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.power.curves import watts_when_on, watts_with
from policies.power.slowing import watts_by_speed

# Throttles aim this far under the ceiling, so that noise does not cause a resize each minute.
MARGIN_CELSIUS = 2.0
# A change in a pod's CPU takes this long to show in its metrics and its node's sensors.
SETTLE_SECONDS = 120.0
LOADS_TRIED = 65


def ceiling_heat(snapshot: Snapshot) -> Heat | None:
    """None unless there is both a ceiling and a sensor."""
    if snapshot.heat is None or math.isinf(snapshot.envelope.thermal.max_celsius):
        return None
    return snapshot.heat.of(snapshot.cluster)


def expected_watts_with(pod: Pod, snapshot: Snapshot) -> Floats:
    """Each node's draw if it were on and ran the pod too, at the pod's expected mean power."""
    cluster, estimator = snapshot.cluster, snapshot.estimator
    cores = min(estimator.mean_cpu(pod, 0.5), pod.cpu_limit)
    return watts_with(pod, cluster, cluster.load + cores, estimator.device_share(pod))


def cool_enough(pod: Pod, snapshot: Snapshot, among: Mask) -> Mask:
    """Those of `among` that are under the ceiling and are expected to stay so with the pod.

    Failing that, the empty ones that are under it now, or a hot pod could never run.
    """
    heat = ceiling_heat(snapshot)
    if heat is None:
        return among
    ceiling, empty = snapshot.envelope.thermal.max_celsius, snapshot.cluster.workloads < 1
    under = among & ~(heat.celsius >= ceiling)
    unwatched = np.isnan(heat.celsius) & snapshot.cluster.in_state[NodeState.ON]
    staying: Mask = under & (
        unwatched | (heat.ahead(expected_watts_with(pod, snapshot)) <= ceiling)
    )
    return staying if staying.any() else under & empty


def most_cpu(pod: Pod, snapshot: Snapshot) -> float:
    """The highest limit that a running pod may be raised to."""
    heat, cluster = ceiling_heat(snapshot), snapshot.cluster
    row = cluster.rows.get(pod.node or "")
    if heat is None or row is None or np.isnan(heat.celsius[row]):
        return math.inf
    if heat.celsius[row] > snapshot.envelope.thermal.max_celsius - MARGIN_CELSIUS:
        return pod.cpu_limit
    neighbours = [each for each in cluster.pods_on(pod.node or "") if each.key != pod.key]
    room = coolable_cores(snapshot, heat, row) - sum(_use(each, snapshot) for each in neighbours)
    if room >= pod.peak_cpu:
        return math.inf
    return max(math.floor(room * 1000) / 1000, pod.cpu_limit)


def most_watts(snapshot: Snapshot, row: int) -> float:
    """The highest that a node's power cap may be raised to."""
    heat, node = ceiling_heat(snapshot), snapshot.cluster.nodes[row]
    if heat is None or node.cap is None or node.is_down or np.isnan(heat.celsius[row]):
        return math.inf
    target = snapshot.envelope.thermal.max_celsius - MARGIN_CELSIUS
    if heat.celsius[row] > target:
        return node.cap.watts
    watts = watts_by_speed(snapshot.cluster, row)
    too_hot = heat.ahead(watts, row) > target
    cool = float(watts[max(int(too_hot.argmax()) - 1, 0)]) if too_hot.any() else math.inf
    return max(cool, node.cap.watts)


def coolable_cores(snapshot: Snapshot, heat: Heat, row: int) -> float:
    """The most cores in use at which a node stays the margin under the ceiling."""
    cluster = snapshot.cluster
    node, loads = cluster.nodes[row], np.linspace(0.0, 1.0, LOADS_TRIED)
    present = cluster.load[row] / max(node.cpu, 1e-9)
    watts = node.profile.watts_at(loads) - node.profile.watts_at(np.asarray(present))
    watts += watts_when_on(cluster, cluster.load)[row]
    # A pod that is slowed gives its GPUs that much less to do.
    pods = cluster.pods_on(node.name)
    devices = sum(_device_watts(pod, node.profile, snapshot) for pod in pods)
    watts += devices * (loads - present) * node.cpu / max(sum(pod.peak_cpu for pod in pods), 1e-9)
    too_hot = heat.ahead(watts, row) > snapshot.envelope.thermal.max_celsius - MARGIN_CELSIUS
    return float(loads[max(int(too_hot.argmax()) - 1, 0)]) * node.cpu if too_hot.any() else math.inf


def just_changed(pod: Pod, now: float) -> bool:
    changed_at = pod.started_at if pod.work_counted_at is None else pod.work_counted_at
    return changed_at is not None and now - changed_at < SETTLE_SECONDS


def _device_watts(pod: Pod, profile: PowerProfile, snapshot: Snapshot) -> float:
    """What the pod's GPUs and the like are expected to draw above idle."""
    return profile.device_watts(pod.extended, snapshot.estimator.device_share(pod))


def _use(pod: Pod, snapshot: Snapshot) -> float:
    """A pod that was just started or resized may use more than its metrics yet show."""
    use = snapshot.cluster.use(pod)
    return max(use, min(pod.peak_cpu, pod.cpu_limit)) if just_changed(pod, snapshot.now) else use
