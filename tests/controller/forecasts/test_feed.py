"""Sources against a loopback server, with the ledger and the Secrets in the real API server."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from controller.api.sources import CarbonSource, RenewableSource
from controller.forecasts.feed import ForecastFeed
from controller.kube.client import connect
from controller.kube.resources import CONFIG_MAPS, SECRETS
from controller.kube.secrets import Secrets
from policies.model.series import Series
from tests.support import replies
from tests.support.website import Website

NOON = datetime(2027, 6, 21, 12, tzinfo=UTC).timestamp()
NAMESPACE = "wattshed-system"
LEDGER = CONFIG_MAPS.path(f"{NAMESPACE}/wattshed-forecasts")
PLACE = {"latitude": 52.1601, "longitude": -4}
ROOF = {**PLACE, "panels": {"peakWatts": 5500, "tilt": 30, "azimuth": 90}}
CURVE = [{"metresPerSecond": 0, "watts": 0}, {"metresPerSecond": 20, "watts": 2000}]
MAST = {**PLACE, "turbine": {"hubMetres": 80, "curve": CURVE}}
SECRET = {"secretRef": {"name": "key"}}


class Site:
    def __init__(self, admin, api, server):
        self.admin, self.api, self.server, self.now = admin, api, server, NOON

    def source(self, kind=RenewableSource, **fields):
        return kind.model_validate({"name": "roof", "url": self.server.url, **fields})

    def feed(self, *sources, api=None):
        """A new one knows only what is stored, like a replica that has just taken the lead."""
        secrets = Secrets(self.api, NAMESPACE)
        return ForecastFeed(
            "site", sources, api or self.api, secrets, NAMESPACE, clock=lambda: self.now
        )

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


@pytest.mark.parametrize(
    ("kind", "fields", "reply", "path", "carries", "value"),
    [
        (
            RenewableSource,
            {"forecastSolar": ROOF},
            replies.forecast_solar(NOON),
            "/s3cret/estimate/52.1601/-4/30/-90/5.5",
            {},
            300,
        ),
        (
            RenewableSource,
            {"solcast": {"site": "ab-12", "estimate": "P10"}},
            replies.solcast(NOON),
            "/rooftop_sites/ab-12/forecasts",
            {"Authorization": "Bearer s3cret"},
            750,
        ),
        (
            RenewableSource,
            {"openMeteo": MAST},
            replies.open_meteo(NOON, wind_speed_10m=[9, 9], wind_speed_80m=[36, 36]),
            "/v1/forecast",
            {"apikey": ["s3cret"], "latitude": ["52.1601"]},
            1000,
        ),
        (
            CarbonSource,
            {"carbonIntensityUk": {"postcode": "rg10"}},
            {"data": replies.carbon_uk(NOON)},
            "/regional/intensity/2027-06-21T12:00Z/fw48h/postcode/RG10",
            {},
            145,
        ),
        (
            CarbonSource,
            {"electricityMaps": {"zone": "DE"}},
            replies.electricity_maps(NOON),
            "/v3/carbon-intensity/forecast",
            {"auth-token": "s3cret", "zone": ["DE"]},
            326,
        ),
    ],
)
async def test_each_service_is_asked_in_its_own_way(
    site, kind, fields, reply, path, carries, value
):
    await site.secret(token="s3cret\n", sendTo=f"{site.server.url}/")
    site.server.answer(reply)
    feed = await site.refreshed(site.source(kind, **fields, **SECRET))

    assert (feed.problem, feed.combined(None).at(NOON)) == (None, pytest.approx(value))
    ((asked, headers),) = site.server.requests
    assert urlsplit(asked).path == path
    sent = {**dict(headers), **parse_qs(urlsplit(asked).query)}
    assert {name: sent.get(name) for name in carries} == carries
    assert "s3cret" not in str(await site.admin.get(LEDGER))


async def test_sources_and_the_specs_own_forecast_add_up(site):
    with Website(replies.open_meteo(NOON, wind_speed_80m=[36, 36])) as weather:
        wind = site.source(name="mast", openMeteo=MAST, url=weather.url, scale=0.5)
        feed = await site.refreshed(site.source(forecastSolar=ROOF), wind)
    inline = Series.from_points([NOON, NOON + 1800], [1, 2])
    assert feed.combined(inline).values.tolist() == pytest.approx([801, 802, 400, 100, 0])
    assert feed.combined(inline) is feed.combined(inline)


async def test_before_sunrise_it_is_dark_rather_than_unknown(site):
    feed = await site.refreshed(site.source(forecastSolar=ROOF), after=-5 * 3600)
    assert feed.combined(None).at(site.now, outside=-1) == 0


async def test_restarts_and_rival_replicas_make_no_extra_call(site):
    source = site.source(forecastSolar=ROOF)
    await asyncio.gather(*(site.refreshed(source) for _ in range(4)))
    feed = await site.refreshed(source, after=1799)
    assert (len(site.server.requests), feed.combined(None).at(NOON)) == (1, 300)
    await site.refreshed(source, after=1)
    assert len(site.server.requests) == 2


async def test_a_replica_that_may_not_write_makes_no_call(site):
    site.api.may_write = lambda: False
    feed = await site.refreshed(site.source(forecastSolar=ROOF))
    assert not site.server.requests
    assert "not the leader" in feed.problem


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("private words", 503, "HTTP 503"),
        ("<html>private words</html>", 200, "the reply is odd"),
        (replies.forecast_solar(NOON, (0, "private words")), 200, "the reply is odd"),
        (replies.forecast_solar(NOON, (0, "NaN")), 200, "impossible value"),
        (replies.forecast_solar(NOON - 86_400), 200, "nothing about the next 24 hours"),
        (replies.forecast_solar(253_402_000_000), 200, "outside the years"),
        (" " * 3 * 2**20, 200, "limit of 2 MiB"),
    ],
    ids=["outage", "html", "text", "nan", "past", "year 9999", "size"],
)
async def test_a_failure_keeps_the_last_good_data_and_marks_it_stale(site, body, status, message):
    source = site.source(forecastSolar=ROOF)
    await site.refreshed(source)
    site.server.answer(body, status)
    feed = await site.refreshed(source, after=1800)
    assert (feed.combined(None).at(NOON), feed.fetched_at) == (300, NOON)
    assert message in feed.problem
    assert "stale data from 2027-06-21T12:00:00Z" in feed.problem
    assert "private" not in feed.problem

    site.server.answer(replies.forecast_solar(NOON, (0, 20, 0)))
    feed = await site.refreshed(source, after=60)
    assert (feed.problem, feed.combined(None).at(NOON)) == (None, 10)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ({"message": {"ratelimit": {"retry-at": "2027-06-21T16:00:00+02:00"}}}, {}),
        ("", {"Retry-After": "7200"}),
        ("", {"Retry-After": "Mon, 21 Jun 2027 14:00:00 GMT"}),
    ],
)
async def test_a_429_holds_back_the_whole_account_for_as_long_as_it_says(site, body, headers):
    site.server.answer(body, 429, headers)
    await site.refreshed(site.source(forecastSolar=ROOF))
    other = site.source(forecastSolar={**ROOF, "latitude": 1})
    feed = await site.refreshed(other, after=7199)
    assert len(site.server.requests) == 1
    assert "next call at 2027-06-21T14:00:00Z" in feed.problem
    await site.refreshed(other, after=1)
    assert len(site.server.requests) == 2


@pytest.mark.parametrize(("status", "calls"), [({}, 2), ({"error_code": "TooManyRequests"}, 1)])
async def test_a_busy_solcast_is_asked_again_in_a_minute_but_not_past_its_quota(
    site, status, calls
):
    await site.secret(token="s3cret", sendTo=site.server.url)
    site.server.answer({"response_status": status}, 429)
    for after in (0, 60):
        await site.refreshed(site.source(solcast={"site": "a"}, **SECRET), after=after)
    assert len(site.server.requests) == calls


@pytest.mark.parametrize("consent", [None, "{url}/other", "{url}0", "https://api.solcast.com.au"])
async def test_a_secret_goes_only_where_it_says_it_may(site, consent):
    values = {"sendTo": consent.format(url=site.server.url)} if consent else {}
    await site.secret(token="s3cret", password="s3cret", **values)
    feed = await site.refreshed(site.source(solcast={"site": "a"}, **SECRET))
    assert not site.server.requests
    assert f"is not used unless its key sendTo is {site.server.url}" in feed.problem


async def test_a_token_is_not_redirected_elsewhere_and_is_in_no_message(site, caplog):
    await site.secret(token="s3cret", sendTo=site.server.url)
    source = site.source(forecastSolar=ROOF, **SECRET)
    with Website() as elsewhere:
        site.server.answer("", 307, {"Location": elsewhere.url})
        assert "HTTP 307" in (await site.refreshed(source)).problem
    assert not elsewhere.requests

    site.server.answer("", 200, {"Content-Length": "many"})
    feed = await site.refreshed(source, after=3600)
    assert "the request failed" in feed.problem
    assert "s3cret" not in feed.problem + caplog.text


async def test_a_private_ca_is_trusted_only_when_the_secret_gives_it(site):
    url = site.api.credentials.server  # any server with a private CA will do
    source = site.source(forecastSolar=ROOF, url=url)
    assert "certificate is not trusted" in (await site.refreshed(source)).problem

    ca = await asyncio.to_thread(Path(site.api.credentials.configuration.ssl_ca_cert).read_text)
    await site.secret(sendTo=url, **{"ca.crt": ca})
    source = site.source(forecastSolar=ROOF, url=url, **SECRET)
    assert "the service answered HTTP 40" in (await site.refreshed(source)).problem


async def test_an_unreadable_ledger_is_replaced(site):
    body = {"metadata": {"name": "wattshed-forecasts"}, "data": {"v1.json": "{", "v2.json": "x"}}
    await site.admin.create(CONFIG_MAPS.path(f"{NAMESPACE}/"), body)
    assert (await site.refreshed(site.source(forecastSolar=ROOF))).problem is None
    assert (await site.admin.get(LEDGER))["data"]["v2.json"] == "x"
