"""Time-of-use tables, the price services' quirks, and which price counts when."""

import random
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import yaml

from controller.api.envelope import PowerEnvelopeSpec
from controller.api.tariff import TimeOfUse
from controller.errors import UserError
from controller.forecasts.services import prices
from controller.kube.times import epoch_seconds, timestamp
from controller.scheduler.sites.forecasts import Forecasts
from tests.controller.forecasts.conftest import NOON
from tests.support import replies
from tests.support.replies import auction

BERLIN, DAY = ZoneInfo("Europe/Berlin"), 86_400


def changes(table, since, zone=BERLIN):
    """Over two days, in UTC."""
    start = int(epoch_seconds(f"{since}T00:00:00Z"))
    series = TimeOfUse.model_validate(table).series(zone, start, start + 2 * DAY)
    return {
        timestamp(t)[8:16]: v for t, v in zip(series.edges[1:], series.values[1:], strict=False)
    }


@pytest.mark.parametrize(
    ("period", "since", "expected"),
    [
        # The clocks go forward on 28 March and back on 31 October, both Sundays.
        (
            {"days": ["Sat"], "from": "22:00", "until": "06:00"},
            "2027-03-27",
            ["27T21:00", "28T04:00"],
        ),
        (
            {"days": ["Sat"], "from": "22:00", "until": "06:00"},
            "2027-10-30",
            ["30T20:00", "31T05:00"],
        ),
        ({"days": ["Sun"], "from": "02:00", "until": "02:30"}, "2027-03-27", []),
        (
            {"days": ["Sun"], "from": "02:30", "until": "04:00"},
            "2027-03-27",
            ["28T01:00", "28T02:00"],
        ),
        (
            {"days": ["Sun"], "from": "02:00", "until": "02:30"},
            "2027-10-30",
            ["31T00:00", "31T00:30", "31T01:00", "31T01:30"],
        ),
        (
            {"months": ["Jun"], "from": "23:00", "until": "1:00"},
            "2027-06-30",
            ["30T21:00", "30T23:00"],
        ),
        ({"dates": ["12-25", "2026-12-24"]}, "2027-12-24", ["24T23:00", "25T23:00"]),
        ({"dates": [date(2027, 6, 21)]}, "2027-06-20", ["20T22:00", "21T22:00"]),
        ({"days": ["Mon"]}, "2027-06-20", ["20T22:00", "21T22:00"]),
    ],
)
def test_a_period_follows_the_clock_on_the_wall(period, since, expected):
    found = changes({"perKWh": 1, "periods": [{**period, "perKWh": 2}]}, since)
    assert found == {time: (2, 1)[index % 2] for index, time in enumerate(expected)}


def test_the_first_period_counts_in_the_tables_own_zone_and_times_need_no_quotes():
    table = yaml.safe_load("""
        timeZone: Asia/Kathmandu
        perKWh: 1
        periods:
          - {days: [Mon], from: 17:00, until: 18:00, perKWh: 3}
          - {days: [Mon], from: 09:00, until: 21:00, perKWh: 2}
    """)
    expected = {"21T03:15": 2, "21T11:15": 3, "21T12:15": 2, "21T15:15": 1}
    assert changes(table, "2027-06-21") == expected


@pytest.mark.parametrize("zone", ["America/Santiago", "Australia/Lord_Howe", "Europe/London"])
def test_any_table_agrees_with_looking_at_the_clock(zone):
    draw, start = random.Random(zone), int(epoch_seconds("2027-03-25T00:00:00Z"))
    week = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    rules = [(draw.sample(week, 3), draw.randrange(24), draw.randint(1, 24)) for _ in range(5)]
    periods = [
        {"days": days, "from": f"{hour}:10", "until": f"{(hour + hours) % 24}:10", "perKWh": index}
        for index, (days, hour, hours) in enumerate(rules)
    ]
    series = TimeOfUse(per_kwh=-1, periods=periods).series(ZoneInfo(zone), start, start + 14 * DAY)
    for time in range(start, start + 14 * DAY, 1700):
        wall = datetime.fromtimestamp(time, ZoneInfo(zone)) - timedelta(minutes=10)
        matching = (
            index
            for index, (days, hour, hours) in enumerate(rules)
            for ago in (wall - timedelta(hours=back) for back in range(hours))
            if ago.hour == hour and week[ago.weekday()] in days
        )
        assert series.at(time) == next(matching, -1)


def forecasts_of(**price):
    spec = PowerEnvelopeSpec.model_validate({"objective": "Cost", "grid": {"price": price}})
    forecasts = Forecasts()
    forecasts.adopt(spec)
    return forecasts, spec


TOMORROW = [{"time": timestamp(NOON + DAY + hour * 3600), "perKWh": 5} for hour in (0, 1)]


def test_a_table_fills_what_the_forecast_leaves_and_never_expires():
    forecasts, spec = forecasts_of(forecast=TOMORROW, timeOfUse={"perKWh": 1})
    price = forecasts.usable(NOON)[2]
    assert [price.at(NOON + hours * 3600) for hours in (0, 24, 26)] == [1, 5, 1]
    assert forecasts.usable(NOON + 60)[2] is price
    later = NOON + 900 * DAY
    assert forecasts.usable(later)[2].at(later + 7 * DAY) == 1
    assert forecasts.condition(spec, later).status == "True"


def test_tomorrows_prices_alone_are_not_ready():
    forecasts, spec = forecasts_of(forecast=TOMORROW)
    found = forecasts.condition(spec, NOON)
    assert (found.status, found.reason) == ("False", "NotStarted")
    assert "does not cover the present: it begins at 2027-06-22T12:00:00Z" in found.message
    assert forecasts.condition(spec, NOON + DAY).status == "True"


def quarters(series):
    return (1000 * series.means(np.arange(series.start, series.end + 1, 900))).round(6).tolist()


@pytest.mark.parametrize(
    "other",
    [
        auction(NOON, {1: 999}, sequence=2),
        auction(NOON, {1: 999}, contract="A07"),
        auction(NOON, {1: 999}, minutes=60),
    ],
    ids=["second auction", "intraday", "hourly"],
)
def test_entsoe_repeats_what_is_left_out_and_takes_the_main_auction(other):
    main = auction(NOON, {1: 80, 2: -5, 5: 60}, sequence=1)
    series = prices.read_entsoe(replies.entsoe(other, main, auction(NOON + 7200, {1: 7})))
    assert quarters(series) == [80, -5, -5, -5, 60, 60, 60, 60, *[7] * 8]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_xml_with_entities_is_refused(encoding):
    text = '<!DOCTYPE a [<!ENTITY b "1">]><a>' + auction(NOON, {1: "&b;"}) + "</a>"
    with pytest.raises(UserError, match="no DOCTYPE"):
        prices.read_entsoe(text.encode(encoding).decode())


def test_prices_that_are_not_out_yet_are_left_out_and_pence_become_pounds():
    assert quarters(prices.read_energy_charts(replies.energy_charts(NOON))) == [85.67, -3.2]
    assert quarters(prices.read_octopus(replies.octopus(NOON))) == [200, 200, -15, -15]
