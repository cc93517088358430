"""Sources against a loopback server, with the ledger and the Secrets in the real API server."""

import asyncio
import gzip
import io
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import openpyxl
import pytest

from controller.api.sources import CarbonSource, PriceSource, RenewableSource
from controller.kube.resources import CONFIG_MAPS
from controller.scheduler.sites.forecasts import Forecast
from policies.model.series import Series
from tests.controller.forecasts.conftest import NAMESPACE, NOON
from tests.support import replies
from tests.support.website import Website

LEDGER = CONFIG_MAPS.path(f"{NAMESPACE}/wattshed-forecasts")
PLACE = {"latitude": 52.1601, "longitude": -4}
ROOF = {**PLACE, "panels": {"peakWatts": 5500, "tilt": 30, "azimuth": 90}}
CURVE = [{"metresPerSecond": 0, "watts": 0}, {"metresPerSecond": 20, "watts": 2000}]
MAST = {**PLACE, "turbine": {"hubMetres": 80, "curve": CURVE}}
SECRET = {"secretRef": {"name": "key"}}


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
        (
            PriceSource,
            {"energyCharts": {"zone": "DE-LU"}, "feePerKWh": 0.15, "taxPercent": 19},
            replies.energy_charts(NOON),
            "/price",
            {"bzn": ["DE-LU"], "start": ["1813557600"]},
            (0.08567 + 0.15) * 1.19,
        ),
        (
            PriceSource,
            {"entsoe": {"area": "10YNL----------L"}, "scale": 7.5, "feePerKWh": 1},
            replies.entsoe(replies.auction(NOON, {1: 85.67})),
            "/api",
            {
                "securityToken": ["s3cret"],
                "documentType": ["A44"],
                "in_Domain": ["10YNL----------L"],
                "out_Domain": ["10YNL----------L"],
                "periodStart": ["202706210600"],
            },
            0.08567 * 7.5 + 1,
        ),
        (
            PriceSource,
            {"octopusAgile": {"product": "AGILE-24", "region": "C"}, "taxPercent": 5},
            replies.octopus(NOON),
            "/v1/products/AGILE-24/electricity-tariffs/E-1R-AGILE-24-C/standard-unit-rates/",
            {"period_from": ["2027-06-21T06:00:00Z"], "page_size": ["1500"]},
            0.21,
        ),
    ],
)
async def test_each_service_is_asked_in_its_own_way(
    site, kind, fields, reply, path, carries, value
):
    await site.secret(token="s3cret\n", sendTo=f"{site.server.url}/")
    site.server.answer(reply)
    feed = await site.refreshed(site.source(kind, **fields, **SECRET))

    assert (feed.problem, feed.series[0].at(NOON)) == (None, pytest.approx(value))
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
    power = Forecast("renewable.forecast", feed=feed, inline=inline)
    assert power.series.values.tolist() == pytest.approx([801, 802, 400, 100, 0])
    assert power.series is power.series


async def test_before_sunrise_it_is_dark_rather_than_unknown(site):
    feed = await site.refreshed(site.source(forecastSolar=ROOF), after=-5 * 3600)
    assert feed.series[0].at(site.now, outside=-1) == 0


async def test_restarts_and_rival_replicas_make_no_extra_call(site):
    source = site.source(forecastSolar=ROOF)
    await asyncio.gather(*(site.refreshed(source) for _ in range(4)))
    feed = await site.refreshed(source, after=1799)
    assert (len(site.server.requests), feed.series[0].at(NOON)) == (1, 300)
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
    assert (feed.series[0].at(NOON), feed.fetched_at) == (300, NOON)
    assert message in feed.problem
    assert "stale data from 2027-06-21T12:00:00Z" in feed.problem
    assert "private" not in feed.problem

    site.server.answer(replies.forecast_solar(NOON, (0, 20, 0)))
    feed = await site.refreshed(source, after=60)
    assert (feed.problem, feed.series[0].at(NOON)) == (None, 10)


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


TABLE = """Zeit;Preis [ct/kWh];CO2 [g/kWh];PV [kW]
21.06.2027 14:00;12,5;300;1,5
21.06.2027 15:00;9;250;1
"""


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in TABLE.splitlines():
        book.active.append(line.split(";"))
    book.save(file)
    return file.getvalue()


def file_source(site, kind=PriceSource, path="/p.csv", source=None, **file):
    return site.source(kind, url=None, file={"url": site.server.url + path, **file}, **source or {})


@pytest.mark.parametrize(
    ("path", "fields", "content"),
    [
        ("/export?area=NL", {}, TABLE),
        ("/v1.2/prices.CSV.gz", {}, gzip.compress(TABLE.encode(), mtime=0)),
        ("/export?as=excel", {"format": "xlsx"}, workbook()),
    ],
    ids=["csv", "gzip", "excel"],
)
async def test_one_served_file_gives_prices_carbon_and_power(site, path, fields, content):
    await site.secret(token="s3cret", sendTo=site.server.url + path.partition("?")[0])
    site.server.answer(content)
    for kind, value in (PriceSource, 0.125), (CarbonSource, 300), (RenewableSource, 1500):
        source = file_source(site, kind, path, SECRET, timeZone="Europe/Berlin", **fields)
        feed = await site.refreshed(source)
        assert (feed.problem, feed.series[0].at(NOON)) == (None, value)
    asked = {(asked, headers["Authorization"]) for asked, headers in site.server.requests}
    assert asked == {(path, "Bearer s3cret")}


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("/p.csv", TABLE.replace("Zeit", "private"), "it may need file.timeZone;"),
        ("/p.csv", "<html>private words</html>", "it is no price forecast;"),
        ("/p.csv.gz", gzip.compress((TABLE + " " * 2**22).encode()), "it is no price forecast;"),
    ],
    ids=["zone", "html", "size"],
)
async def test_a_served_file_that_is_refused_is_not_quoted(site, caplog, path, content, message):
    site.server.answer(content)
    feed = await site.refreshed(file_source(site, path=path))
    assert message in feed.problem
    assert "private" not in feed.problem + caplog.text


async def test_todays_prices_stay_when_the_file_holds_only_tomorrows(site):
    source = file_source(site, unit="EUR/kWh")
    for day, price in (0, 0.1), (1, 0.2), (1, 0.3):
        rows = (f"{replies.iso(NOON, 24 * day + hour - 12)},{price}\n" for hour in range(24))
        site.server.answer("time,price\n" + "".join(rows))
        feed = await site.refreshed(source, after=1800)
    assert [feed.series[0].at(site.now + hours * 3600) for hours in (0, 24)] == [0.1, 0.3]


@pytest.mark.parametrize("status", [200, 401, 503])
async def test_a_token_in_the_query_is_in_no_message_though_the_reply_repeats_it(
    site, caplog, status
):
    await site.secret(token="s3cret", sendTo=site.server.url)
    site.server.answer(
        "<Acknowledgement><text>securityToken=s3cret</text></Acknowledgement>", status
    )
    source = site.source(PriceSource, entsoe={"area": "10YNL----------L"}, **SECRET)
    feed = await site.refreshed(source)
    assert ("no day-ahead prices" if status == 200 else f"HTTP {status}") in feed.problem
    assert "s3cret" not in feed.problem + caplog.text + str(await site.admin.get(LEDGER))
