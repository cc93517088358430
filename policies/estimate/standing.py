"""How the work of an envelope is faring at this moment, for the live metrics."""

from dataclasses import dataclass
from statistics import fmean

from policies.estimate.lateness import LIKELY
from policies.estimate.slack import seconds_left
from policies.model import value
from policies.model.pod import PRESSING, Control, Pod
from policies.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Standing:
    """Over the pods that opted in. QoS and health are 1 where there are none."""

    service_qos: float  # modelled: what a throttled service wants cannot be measured
    service_value_per_second: float  # after credits
    service_credit_per_second: float
    job_health: float  # if each job went on as it is going


def standing(snapshot: Snapshot) -> Standing:
    prices, earned, full = snapshot.envelope.prices, 0.0, 0.0
    served, healths = [], []
    for pod in (*snapshot.running(), *snapshot.waiting()):
        if pod.control is Control.NONE or pod.terminating:
            continue
        if pod.is_batch:
            healths.append(value.health(pod, _likely_end(pod, snapshot)))
            continue
        qos, price = present_qos(pod, snapshot), value.price(pod, 1.0, prices)
        served.append(qos)
        full += price
        earned += price if qos == 1 else value.service_value(pod, 1.0, qos, prices)
    return Standing(fmean(served or [1.0]), earned, full - earned, fmean(healths or [1.0]))


def present_qos(pod: Pod, snapshot: Snapshot) -> float:
    """A service that presses against a lowered limit is taken to want what it is expected to."""
    if pod.node is None:
        return 0.0 if snapshot.now >= pod.not_before else 1.0
    if not pod.throttled or snapshot.cluster.use(pod) < PRESSING * pod.cpu_limit:
        return pod.node_speed
    wanted = snapshot.estimator.peak_cpu(pod, snapshot.now, LIKELY)
    return pod.node_speed * value.qos(pod.cpu_limit, wanted)


def _likely_end(pod: Pod, snapshot: Snapshot) -> float:
    start = snapshot.planned(pod)
    if start is not None and start.ends_at is not None:
        return max(start.ends_at, snapshot.now)
    left = seconds_left(pod, snapshot, LIKELY) or 0.0
    return max(snapshot.now, pod.not_before) + left / max(pod.speed, 1e-9)
