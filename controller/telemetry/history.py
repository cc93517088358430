"""Pods' past CPU use from Prometheus, for the learned models and for `wattshed import`."""

from collections.abc import AsyncIterator

from controller.api.telemetry import PodQuery
from controller.telemetry.prometheus import Prometheus, Sample
from controller.telemetry.queries import promql
from controller.telemetry.samples import by_pod

CADVISOR = PodQuery(preset="CAdvisor")
# About 8 MiB of reply, which bounds memory however many pods and days there are.
SAMPLES_PER_REQUEST = 250_000
MAX_STEPS_PER_REQUEST = 2_000  # Prometheus refuses more than 11,000
MIN_WINDOW_SECONDS = 120.0  # a rate needs two scrapes


async def pod_cpu_history(
    prometheus: Prometheus, start: float, end: float, step: float, query: PodQuery = CADVISOR
) -> AsyncIterator[tuple[float, dict[str, float]]]:
    """Each time from `start` to `end` that has data, oldest first, with cores by pod key.

    The preset gives the mean over the step that ends at that time.
    """
    text = promql("podCpu", query, max(step, MIN_WINDOW_SECONDS))
    done, total, steps = 0, int((end - start) // step) + 1, 1
    while done < total:
        first, last = start + done * step, start + (min(done + steps, total) - 1) * step
        tracks = await prometheus.query_range(text, first, last, step)
        samples_at: dict[float, list[Sample]] = {}
        for labels, points in tracks:
            for time, cores in points:
                samples_at.setdefault(time, []).append((labels, cores))
        for time in sorted(samples_at):
            yield time, by_pod(samples_at[time])
        done += steps
        # Before the data begins the number of pods is unknown, so stay with short requests.
        affordable = SAMPLES_PER_REQUEST // len(tracks) if tracks else 12
        steps = max(min(affordable, steps * 4, MAX_STEPS_PER_REQUEST), 1)
