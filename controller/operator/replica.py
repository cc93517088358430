"""One process of the operator: it stands by, leads for a term, and stands by again."""

import asyncio
import logging
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from controller import metrics
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.lease import Election
from controller.kube.resources import ENVELOPES, NAMESPACES, PROFILES
from controller.operator.endpoints import split_address
from controller.operator.term import LeaderTerm
from controller.workloads.admission.server import Webhook
from controller.workloads.resizing import cluster_resizes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    kubeconfig: Path | None
    context: str | None
    namespace: str
    metrics_address: str
    own_node: str | None
    leader_elect: bool
    lease_seconds: int
    writes_per_second: float
    webhook_address: str | None = None


class Replica:
    def __init__(self, api: Api, options: Options) -> None:
        self.edited = asyncio.Event()  # an envelope or a profile has changed
        self.why_not_ready: str | None = "starting"
        self._api, self._options = api, options
        self._resizable = True
        self.webhook: Webhook | None = None
        if options.webhook_address:
            address = split_address("--webhook-address", options.webhook_address)
            self.webhook = Webhook(api, options.namespace, *address)

    async def check_cluster(self) -> None:
        """Fail now, and in one line, on what would otherwise fail over and over."""
        for resource in (ENVELOPES, PROFILES):
            try:
                await self._api.get(resource.path(), {"limit": "1"})
            except ApiError as error:
                if error.not_found:
                    advice = "kubectl apply -f deploy/crds/"
                    raise UserError(f"the {resource.kind} CRD is missing; run {advice}") from None
                raise
        await self._make_namespace()
        self._resizable = await cluster_resizes(self._api)

    async def run(self) -> None:
        """Answer admission throughout, and schedule while holding the Lease, until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                if self.webhook:
                    await self.webhook.start(tasks)
                await self._take_turns()
        except* UserError as errors:  # such as a Lease that it may not write, said in one line
            raise errors.exceptions[0] from None

    async def _take_turns(self) -> None:
        if not self._options.leader_elect:
            metrics.LEADER.set(1)
            await self._serve()
        election = Election(self._api, self._options.namespace, self._options.lease_seconds)
        self._api.may_write = election.leading
        metrics.LEADER.set_function(election.leading)
        try:
            while True:
                await election.win(standing_by=self._stand_by)
                log.info("leading as %s", election.identity)
                async with asyncio.TaskGroup() as tasks:
                    term = tasks.create_task(self._serve())
                    await election.hold()
                    log.warning("another replica has taken the Lease")
                    term.cancel()
        finally:
            await election.resign()

    async def _serve(self) -> None:
        self.why_not_ready = "reading the cluster"
        options = self._options
        async with asyncio.TaskGroup() as tasks:
            term = LeaderTerm(
                self._api,
                tasks,
                self.edited,
                namespace=options.namespace,
                own_node=options.own_node,
                resizable=self._resizable,
                webhook=self.webhook,
            )
            await term.serve(ready=self._be_ready)

    def _stand_by(self, leader: str) -> None:
        log.info("standing by while %s leads", leader)
        self._be_ready()

    def _be_ready(self) -> None:
        self.why_not_ready = None

    async def _make_namespace(self) -> None:
        """Create the namespace for the Lease, which a run from outside the cluster may lack."""
        name = self._options.namespace
        try:
            if await self._api.find(NAMESPACES.path(name)) is None:
                await self._api.create(NAMESPACES.path(), {"metadata": {"name": name}})
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise UserError(f"cannot use namespace {name}: {error}") from None
            if not error.conflict:
                raise
