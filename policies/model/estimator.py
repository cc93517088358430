"""What a policy expects of pods and of the weather.

`Estimator` believes what was declared, which is how every policy starts. The subclass in
`policies.estimate` answers from history wherever that has proved better.
"""

from typing import NamedTuple

import numpy as np

from policies.model.arrays import Floats
from policies.model.envelope import Envelope
from policies.model.pod import Pod

DAY_SECONDS = 86_400.0


class Arrivals(NamedTuple):
    """Batch work that has not been submitted yet."""

    core_seconds: Floats  # by slot
    run_seconds: float  # of the job that a typical core-second belongs to, as is the next
    slack_seconds: float


class Estimator:
    def run_seconds(self, pod: Pod, quantile: float) -> float | None:
        """A job's whole run time at full speed, given the work that it has behind it.

        None if nothing is known. Set `pod.work_seconds` to ask about a job that is running.
        """
        return pod.estimate_seconds

    def cpu_ahead(self, pod: Pod, edges: Floats, quantile: float) -> Floats:
        """The cores that a service will want between each pair of `edges`, at their peak."""
        if not pod.phases:
            return np.full(len(edges) - 1, pod.cpu)
        return repeating_peaks(pod, edges)

    def peak_cpu(self, pod: Pod, now: float, quantile: float) -> float:
        """The cores that a pod will want over the coming hours: the request that it needs."""
        return pod.peak_cpu

    def mean_cpu(self, pod: Pod, quantile: float) -> float:
        """The cores that a pod wants on average: what it costs in energy."""
        seconds = sum(phase.seconds for phase in pod.phases)
        if not seconds:
            return pod.cpu
        return sum(phase.seconds * phase.cpu for phase in pod.phases) / seconds

    def device_share(self, pod: Pod) -> float:
        """What a pod's GPUs and the like draw on average, as a share of their busy watts."""
        return 1.0

    def renewable_ahead(self, envelope: Envelope, measured: float | None, edges: Floats) -> Floats:
        """Mean renewable watts between each pair of `edges`, the first of which is now."""
        if envelope.renewable is not None:
            return envelope.renewable.means(edges)
        return np.full(len(edges) - 1, measured or 0.0)

    def arrivals_ahead(self, envelope: Envelope, edges: Floats) -> Arrivals | None:
        """The jobs that are expected to come between each pair of `edges`, if any are."""
        return None


def repeating_peaks(pod: Pod, edges: Floats) -> Floats:
    """The peak in each slot of a service's phases, which repeat from midnight UTC."""
    ends = np.cumsum([phase.seconds for phase in pod.phases])
    period, widths = ends[-1], np.diff(edges)
    offsets = edges[:-1] % DAY_SECONDS % period
    to_midnight = DAY_SECONDS - edges[:-1] % DAY_SECONDS
    peaks = np.zeros(len(widths))
    for phase, end in zip(pod.phases, ends, strict=True):
        start = end - phase.seconds
        wait = np.where((start <= offsets) & (offsets < end), 0.0, (start - offsets) % period)
        wait = np.where(wait < to_midnight, wait, to_midnight + start)
        peaks = np.where(wait < widths, np.maximum(peaks, phase.cpu), peaks)
    return peaks
