"""Gives each site a Reporter for as long as it exists, and passes on what is counted elsewhere."""

import asyncio
from collections import Counter
from collections.abc import Callable

from controller import metrics
from controller.background import contained
from controller.cache.pod.record import Outcome
from controller.kube.client import Api
from controller.nodepower.control import PowerControl
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.site import Site
from controller.status.reporter import Reporter
from policies.model.pod import Control, Pod


class Reporters:
    def __init__(
        self,
        sites: Sites,
        power: PowerControl,
        api: Api,
        reporter_for: Callable[[Site], Reporter],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._sites, self._power, self._api = sites, power, api
        self._reporter_for, self._tasks = reporter_for, tasks
        self._reporters: dict[Site, tuple[Reporter, asyncio.Task[None]]] = {}
        self._writes = api.writes

    def tick(self) -> None:
        sites = self._sites
        shown = list(sites.envelopes.values())
        if sites.cluster.members(None).any():
            shown.append(sites.unselected)
        for site in self._reporters.keys() - shown:
            self._dismiss(site)
        for site in shown:
            if site not in self._reporters:
                reporter = self._reporter_for(site)
                self._reporters[site] = reporter, self._tasks.create_task(reporter.run())
        metrics.STALE.set(bool(sites.stale_kinds()))
        metrics.API_WRITES.inc(self._api.writes - self._writes)
        self._writes = self._api.writes
        self._count_nodes()

    def pod_ended(self, pod: Pod, outcome: Outcome) -> None:
        site = self._sites.of_node(pod.node)
        if pod.is_batch and pod.control is not Control.NONE and site in self._reporters:
            self._reporters[site][0].accounts.job_ended(pod, outcome)

    def close(self) -> list[Reporter]:
        """Returns those of envelopes, whose last status is still to be written."""
        named = [reporter for site, (reporter, _) in self._reporters.items() if site.name]
        for site in list(self._reporters):
            self._dismiss(site)
        metrics.STALE.set(0)
        return named

    def _dismiss(self, site: Site) -> None:
        reporter, task = self._reporters.pop(site)
        task.cancel()
        with contained("report", site.name):
            reporter.close()
        metrics.drop(reporter.accounts.name)

    def _count_nodes(self) -> None:
        power = self._power
        for envelope, number in self._drained(power.power_offs).items():
            metrics.POWER_OFFS.labels(envelope).inc(number)
        for envelope, number in self._drained(power.cap_writes).items():
            metrics.CAP_WRITES.labels(envelope).inc(number)
        for step, by_node in (
            ("boot", power.boot_failures),
            ("drain", power.drain_failures),
            ("shutdown", power.shutdown_failures),
            ("cap", power.cap_failures),
            ("driver", power.driver_errors),
        ):
            for envelope, number in self._drained(by_node).items():
                metrics.NODE_FAILURES.labels(envelope, step).inc(number)

    def _drained(self, by_node: Counter[str]) -> Counter[str]:
        """Empty a count by node into one by envelope."""
        by_envelope: Counter[str] = Counter()
        for node, number in by_node.items():
            by_envelope[metrics.label(self._sites.of_node(node).name)] += number
        by_node.clear()
        return by_envelope
