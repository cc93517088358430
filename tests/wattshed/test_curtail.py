from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.contract import Curtailment
from controller.errors import UserError
from tests.support import manifests
from tests.support.commands import Commands
from wattshed.curtail.order import Order

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 27, 16, 30, tzinfo=UTC)  # 17:30 on the Saturday before summer time


def ordered(to="3kW", start="now", until=None, length=None, repeat=None, name=None):
    return Order(to, start, until, length, name, repeat, None).curtailment(NOW, BERLIN)


@pytest.mark.parametrize(
    ("typed", "in_utc"),
    [
        ({"start": "18:00", "until": "19:00"}, "27 17:00 to 27 18:00"),
        ({"start": "17:00", "until": "19:00"}, "27 16:00 to 27 18:00"),
        ({"start": "9:00", "until": "11:00"}, "28 07:00 to 28 09:00"),
        ({"start": "23:00", "until": "06:00"}, "27 22:00 to 28 04:00"),
        ({"start": "23:00", "length": "7h"}, "27 22:00 to 28 05:00"),
        ({"until": "17:00"}, "27 16:30 to 28 15:00"),
        ({"start": "2027-03-29 17:00", "until": "19:00"}, "29 15:00 to 29 17:00"),
        ({"start": "2027-03-29T17:00Z", "length": "1h"}, "29 17:00 to 29 18:00"),
    ],
)
def test_times_are_by_the_sites_clock(typed, in_utc):
    made = ordered(**typed)
    assert (
        " to ".join(f"{at.astimezone(UTC):%d %H:%M}" for at in (made.start, made.until)) == in_utc
    )


@pytest.mark.parametrize(("text", "watts"), [("3kW", 3000), ("1.5 MW", 1.5e6), ("0", 0)])
def test_power_has_its_unit(text, watts):
    assert ordered(text, length="1h").limit_watts == watts


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"to": "3", "length": "1h"}, "--to: '3' is not a power with its unit"),
        ({"to": "3kWh", "length": "1h"}, "not a power"),
        ({}, "give either --until or --for"),
        ({"until": "25:00"}, "--until: '25:00' is not like 17:00"),
        ({"start": "5pm", "length": "1h"}, "--from: '5pm' is not like"),
        ({"start": "2027-03-01T10:00", "length": "1h"}, "01 Mar 2027 11:00 in Europe/Berlin has"),
        ({"start": "2027-05-02T10:00", "until": "2027-05-01T10:00"}, "until must be after from"),
        ({"length": "25h", "repeat": "daily"}, "must last a day at most"),
        ({"length": "1h", "repeat": "often"}, "--repeat: give daily"),
        ({"length": "1h", "name": "a b"}, "name: String should match"),
    ],
)
def test_a_bad_order_names_its_fault(typed, problem):
    with pytest.raises(UserError, match=problem):
        ordered(**typed)


def test_repeats_keep_to_the_clock_when_it_changes():
    made = ordered(start="18:00", until="20:00", repeat="sat,Sunday")
    windows = made.windows(BERLIN, NOW.timestamp(), (NOW + timedelta(days=8)).timestamp())
    starts = [f"{datetime.fromtimestamp(each.start, UTC):%d %H}" for each in windows]
    assert starts == ["27 17", "28 16", "03 16", "04 16"]


@settings(derandomize=True, max_examples=60)
@given(st.integers(0, 23), st.integers(1, 24), st.integers(0, 500 * 24), st.integers(0, 500))
def test_repeats_are_the_same_whichever_stretch_is_asked_for(hour, hours, since, last_day):
    start = datetime(2027, 1, 1, hour, tzinfo=BERLIN)
    repeats = {"repeatOn": ["Sun", "Mon"], "repeatUntil": start + timedelta(days=last_day)}
    times = {"from": start, "until": start + timedelta(hours=hours)}
    made = Curtailment.model_validate({"name": "a", "limitWatts": 1} | times | repeats)
    since, week = start.timestamp() + since * 3600, 7 * 86_400
    whole = made.windows(BERLIN, 0, start.timestamp() + 600 * 86_400)
    reaching = [each for each in whole if since < each.end and each.start <= since + week]
    assert list(made.windows(BERLIN, since, since + week)) == reaching


def test_the_command_says_when_nothing_will_be_shed(cluster):
    cluster.add(manifests.envelope(mode="Observe", policy="spread"))
    far_off = f"--from={datetime.now(UTC) + timedelta(days=20):%Y-%m-%dT17:00}"
    told = Commands(cluster.kubeconfig).text("curtail", "--to=1kW", far_off, "--for=1h")
    assert "nothing is held or shed until the mode is Enforce" in told
    assert "spread keeps to no limit" in told


def test_the_status_shows_the_curtailment_under_way_among_many(cluster):
    def record(hours, outcome):
        start = datetime.now(UTC) + timedelta(hours=hours)
        times = {"from": start, "until": start + timedelta(hours=2), "announcedAt": start}
        return {"name": f"in-{hours}h", "limitWatts": 1, "outcome": outcome} | times

    cluster.add(manifests.envelope())
    records = [record(0, "Active"), *(record(hours, "Pending") for hours in range(3, 23))]
    patch = orjson.dumps({"status": {"observedGeneration": 1, "curtailments": records}}).decode()
    cluster.kubectl("patch", "penv", "site", "--subresource=status", "--type=merge", "-p", patch)
    shown = Commands(cluster.kubeconfig).run("status").stdout
    assert "in-0h" in shown and "in-3h" in shown and "in-22h" not in shown
