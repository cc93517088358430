"""Every site, kept in step with the PowerEnvelopes, and the Snapshot that each decides on."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator

from pydantic import ValidationError

from controller.api.base import LabelSelector, first_problem
from controller.api.envelope import PowerEnvelopeSpec
from controller.background import contained
from controller.cache.assumed import Assumed
from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.health import SEE_LOG
from controller.kube.resources import Raw
from controller.scheduler.sites.site import Site
from policies.model.cluster import Cluster
from policies.model.estimator import Estimator
from policies.model.snapshot import Readings, Snapshot

log = logging.getLogger(__name__)

AS_DECLARED = Estimator()
CLOCK_STEP_SECONDS = 5.0


class Sites:
    """Iterates over the envelopes, oldest first, and then the nodes that are in none."""

    def __init__(self, cluster: Cluster, nodes: NodeCache, changes: Changes) -> None:
        self.cluster = cluster
        self.envelopes: dict[str, Site] = {}
        self.unselected = Site(None)
        self.learned = AS_DECLARED
        self.assumed: Assumed | None = None
        self.stale_kinds: Callable[[], list[str]] = list
        self.readings: Callable[[Site], Readings] = lambda site: Readings()
        self._nodes, self._changes = nodes, changes
        self._clock_offset = time.time() - time.monotonic()

    def __iter__(self) -> Iterator[Site]:
        return iter([*self.envelopes.values(), self.unselected])

    def __contains__(self, site: Site) -> bool:
        return self.named(site.name) is site

    @property
    def enforcing(self) -> bool:
        return any(site.enforced for site in self.envelopes.values())

    def named(self, name: str | None) -> Site:
        return self.envelopes.get(name or "", self.unselected)

    def of_node(self, node: str | None) -> Site:
        row = self.cluster.rows.get(node or "")
        return self.unselected if row is None else self.named(self.cluster.nodes[row].envelope)

    def take(self, envelopes: list[Raw]) -> None:
        """Add, edit and remove sites to match a list of all the envelopes."""
        before, self.envelopes = self.envelopes, {}
        for raw in sorted(envelopes, key=_age):
            name, uid = raw["metadata"]["name"], raw["metadata"]["uid"]
            if "deletionTimestamp" in raw["metadata"]:
                continue
            known = name in before and before[name].uid == uid
            self.envelopes[name] = site = before.pop(name) if known else Site(name, uid)
            if site.generation != raw["metadata"]["generation"]:
                with contained("read", f"PowerEnvelope {name}"):
                    self._edit(site, raw)
        for site in before.values():
            log.info("envelope %s is gone; its nodes and pods are given back", site.name)
            self._changes.pods |= site.waiting
            self._changes.hurry()
        self._nodes.select_by(
            {
                name: site.spec.node_selector or LabelSelector()
                for name, site in self.envelopes.items()
                if site.spec is not None
            }
        )

    def follow_clock(self) -> None:
        """Restart the policies if the clock went back, or the times they hold would stall them."""
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        if (step := before - self._clock_offset) > CLOCK_STEP_SECONDS:
            log.warning("the clock went back by %.0f s, so the policies start afresh", step)
            for site in self:
                if site.spec is not None:
                    site.renew_policy(site.spec)

    def snapshot(self, site: Site, pods: Iterable[str] | None = None) -> Snapshot:
        """Return a view of the live Cluster, with all the site's waiting pods or only these."""
        now = time.time()
        policy = site.shadow.cycle.policy if site.shadow else site.policy
        return Snapshot(
            now=now,
            cluster=self.cluster,
            envelope=site.envelope,
            readings=self.readings(site),
            estimator=self.learned if policy.learns else AS_DECLARED,
            plan=site.planning.current(now),
            planning=site.planning.on_its_way,
            assigned=frozenset(site.waiting if pods is None else pods),
            stale=bool(self.stale_kinds()),
            step_seconds=site.step_seconds,
            peak=site.peak,
            # Observe mode holds nothing back, and the sensors do not describe its shadow's nodes.
            heat=None if site.shadow else site.thermometry.heat,
        )

    def _edit(self, site: Site, raw: Raw) -> None:
        site.generation = raw["metadata"]["generation"]
        if site.spec is None:
            site.resume(raw.get("status") or {})
        try:
            spec = PowerEnvelopeSpec.model_validate(raw.get("spec", {}), extra="ignore")
        except ValidationError as error:
            site.problem = f"spec.{first_problem(error)}"
            log.warning("envelope %s: %s", site.name, site.problem)
            return
        site.problem = f"reading the spec {SEE_LOG}"  # stands if what follows raises
        site.adopt(spec)
        site.follow_forecasts(time.time())
        site.problem = None
        self._changes.hurry()


def _age(raw: Raw) -> tuple[str, str]:
    return raw["metadata"]["creationTimestamp"], raw["metadata"]["name"]
