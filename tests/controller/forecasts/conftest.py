"""A loopback server, with the ledger and the Secrets in the real API server."""

from datetime import UTC, datetime

import pytest

from controller.api.sources import RenewableSource
from controller.forecasts.feed import Feed
from controller.forecasts.fetching.store import Store
from controller.kube.client import connect
from controller.kube.resources import SECRETS
from controller.kube.secrets import Secrets
from tests.support import replies
from tests.support.website import Website

NOON = datetime(2027, 6, 21, 12, tzinfo=UTC).timestamp()
NAMESPACE = "wattshed-system"


class Site:
    def __init__(self, admin, api, server):
        self.admin, self.api, self.server, self.now = admin, api, server, NOON

    def source(self, kind=RenewableSource, **fields):
        return kind.model_validate({"name": "roof", "url": self.server.url, **fields})

    def feed(self, *sources, api=None):
        """A new one knows only what is stored, like a replica that has just taken the lead."""
        secrets = Secrets(self.api, NAMESPACE)
        return Feed("site", sources, Store(api or self.api, NAMESPACE), secrets, lambda: self.now)

    async def refreshed(self, *sources, after=0):
        self.now += after
        feed = self.feed(*sources)
        await feed.refresh()
        return feed

    async def secret(self, **values):
        body = {"metadata": {"name": "key"}, "stringData": values}
        await self.admin.create(SECRETS.path(f"{NAMESPACE}/"), body)


@pytest.fixture
async def site(cluster):
    as_operator = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    async with connect(cluster.kubeconfig) as admin, connect(as_operator) as api:
        with Website(replies.forecast_solar(NOON)) as server:
            yield Site(admin, api, server)
