"""What work is worth, and what is owed when it is late or starved.

Prices and credits are Rostirolla's; health and satisfaction are Berral's. Value comes from a
pod's requests, which quotas bound, and never from what its annotations say that it will use.
"""

from policies.model.envelope import Prices
from policies.model.pod import Pod

GIB = 2.0**30
HOUR_SECONDS = 3600.0
# No pod ranks as worth more than this much of its requests, whatever duration it declares.
MAX_CLAIM_SECONDS = 86_400.0

# (lateness over run time that is reached, share of the price refunded), worst first.
LATENESS_CREDITS = ((0.30, 0.30), (0.20, 0.20), (0.10, 0.10), (0.05, 0.05))
MAX_FLEXIBILITY_CREDIT = 0.30
# (QoS that is not reached, share of the price refunded), worst first.
QOS_CREDITS = ((0.90, 0.50), (0.95, 0.35), (0.99, 0.25), (0.9995, 0.10))


def price(pod: Pod, seconds: float, prices: Prices) -> float:
    """What holding a pod's declared requests for `seconds` is worth, before credits."""
    hourly = pod.cpu * prices.cpu_hour + pod.memory_bytes / GIB * prices.memory_gib_hour
    return hourly * seconds / HOUR_SECONDS


def claimed_value(pod: Pod, run_seconds: float, prices: Prices) -> float:
    """The value by which a pod ranks against others before it has run."""
    return price(pod, min(run_seconds, MAX_CLAIM_SECONDS), prices)


def released_at(pod: Pod) -> float:
    return max(pod.created_at, pod.not_before)


def job_credit(pod: Pod, run_seconds: float, finished_at: float) -> float:
    """The share of its price that a job gets back. `run_seconds` is at full speed.

    An owner who allowed more time is owed more: a point for each run time in the window.
    """
    if pod.due_at is None or run_seconds <= 0:
        return 0.0
    lateness = (finished_at - pod.due_at) / run_seconds
    for reached, credit in LATENESS_CREDITS:
        if lateness >= reached:
            flexibility = max(pod.due_at - released_at(pod), 0.0) / run_seconds
            return credit + min(flexibility / 100, MAX_FLEXIBILITY_CREDIT)
    return 0.0


def job_value(pod: Pod, run_seconds: float, finished_at: float, prices: Prices) -> float:
    """What a finished job earned. One that never finishes earns nothing."""
    return price(pod, run_seconds, prices) * (1 - job_credit(pod, run_seconds, finished_at))


def qos(received: float, needed: float) -> float:
    """One moment's quality of service. A service's QoS is the mean of these over time."""
    return min(received / needed, 1.0) if needed > 0 else 1.0


def service_credit(mean_qos: float) -> float:
    """The share of its price that a service gets back."""
    return next((credit for below, credit in QOS_CREDITS if mean_qos < below), 0.0)


def service_value(pod: Pod, seconds: float, mean_qos: float, prices: Prices) -> float:
    """What a service earned over `seconds`. One that served nothing earns nothing."""
    if mean_qos <= 0:
        return 0.0
    return price(pod, seconds, prices) * (1 - service_credit(mean_qos))


def health(pod: Pod, finished_at: float) -> float:
    """From 0 to 1: the time that a job was allowed over the time that it took."""
    overrun = _overrun(pod, finished_at)
    return 1 / (1 + overrun)


def satisfaction(pod: Pod, finished_at: float) -> float:
    """1 up to the due date, falling linearly to 0 at twice the time allowed."""
    return max(1 - _overrun(pod, finished_at), 0.0)


def _overrun(pod: Pod, finished_at: float) -> float:
    """Lateness as a share of the window, which stands for Berral's estimate times SLA factor."""
    if pod.due_at is None or finished_at <= pod.due_at:
        return 0.0
    allowed = pod.due_at - released_at(pod)
    return (finished_at - pod.due_at) / allowed if allowed > 0 else float("inf")
