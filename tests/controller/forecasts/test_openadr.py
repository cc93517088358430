"""A utility's events: what each means, and following them on a loopback server."""

import pytest

from controller.api.sources import CurtailmentSource, OpenAdr
from controller.forecasts.services import openadr
from policies.model.envelope import Curtailment
from tests.controller.forecasts.conftest import NOON
from tests.support.replies import event, iso
from tests.support.vtn import LOGIN, Vtn

HOUR = 3600
YEAR_2100 = (4_102_444_800 - NOON) / HOUR
LEVELS = OpenAdr(level_watts=[5000, 1000])


def limits(*values, **period):
    payloads = [{"type": "IMPORT_CAPACITY_LIMIT", "values": list(values)}]
    return {"id": 0, "payloads": payloads, **({"intervalPeriod": period} if period else {})}


def in_hours(windows):
    return [((w.start - NOON) / HOUR, (w.end - NOON) / HOUR, w.limit_watts) for w in windows]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (event("e", NOON, 3, 3, 1.5), [(0, 2, 3000), (2, 3, 1500)]),
        (event("e", NOON, 0, units="W", each="P0Y0M0DT0H30M0S"), [(0, 0.5, 0)]),
        (event("e", NOON, 0.002, units="MW"), [(0, 1, 2000)]),
        (event("e", NOON, 3, payloadDescriptors=None), [(0, 1, 3000)]),
        (event("e", NOON, 1, 0, 2, kind="SIMPLE"), [(0, 1, 5000), (2, 3, 1000)]),
        (event("e", NOON, intervals=[limits(1, 2)]), [(0, 0.5, 1000), (0.5, 1, 2000)]),
        (
            event(
                "e",
                NOON,
                intervals=[limits(1, duration="PT2H"), limits(2, start=iso(NOON, 5)), limits(3)],
            ),
            [(0, 2, 1000), (5, 6, 2000), (6, 7, 3000)],
        ),
        (
            event("e", NOON, 3, intervalPeriod={"start": "0001-01-01", "duration": "P9999Y"}),
            [(-1, YEAR_2100, 3000)],
        ),
        (event("e", NOON, 3, intervalPeriod={"start": "0001-01-01", "duration": "PT0S"}), []),
        (event("e", NOON, 3, 2, duration="PT90M"), [(0, 1, 3000), (1, 1.5, 2000)]),
        (event("e", NOON, 3, duration="P1D"), [(0, 24, 3000)]),
        (
            event(
                "e", NOON - 1000 * 24 * HOUR, 0, 1, kind="SIMPLE", each="PT12H", duration="P1002D"
            ),
            [(-12, 0, 5000), (12, 24, 5000), (36, 48, 5000)],
        ),
        (event("e", NOON - 2 * HOUR, 3), []),
        (event("e", NOON), []),
    ],
    ids=[
        *["intervals", "watts", "megawatts", "no unit", "levels", "several values", "own periods"],
        *["now and for good", "cancelled", "cut short", "prolonged", "looped", "past", "empty"],
    ],
)
def test_an_event_becomes_windows(given, expected):
    found = openadr.read([given], LEVELS, [], NOON)
    assert (in_hours(found.windows), found.problem) == (expected, None)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (event("odd", NOON, 3, units="PERCENT"), "its limit is not in KW, W, MW"),
        (event("odd", NOON, 3, kind="SIMPLE"), "levelWatts gives no limit for SIMPLE level 3"),
        (event("odd", NOON, *[1] * 10_001), "it has more than the limit of 10,000 values"),
        (event("odd", NOON, -1), "it has no value, or an impossible one"),
        (event("odd", NOON, "private"), "it lacks a time or a value"),
        (event("odd", NOON, 3, intervalPeriod=None), "it lacks a time or a value"),
    ],
)
def test_an_odd_event_keeps_its_last_windows_and_stops_no_other(odd, message):
    known = openadr.read([event("odd", NOON, 7), event("gone", NOON, 8)], LEVELS, [], NOON).windows
    events = [odd, event("fine", NOON + HOUR, 2), event("tariff", NOON, 0.3, kind="PRICE")]
    found = openadr.read(events, LEVELS, known, NOON)
    assert in_hours(found.windows) == [(0, 1, 7000), (1, 2, 2000)]
    assert found.problem.startswith(f"event odd is not understood: {message}")
    assert found.ignored == ["PRICE"]


@pytest.mark.parametrize(("each", "is_a_fault"), [("PT15M", False), ("PT1S", True)])
def test_the_nearest_hundred_windows_are_kept(each, is_a_fault):
    found = openadr.read([event("a/b", NOON, 1, 2, each=each, duration="P9999Y")], LEVELS, [], NOON)
    assert (len(found.windows), found.windows[0].start) == (100, NOON)
    assert found.windows[0].event.isalnum()
    assert bool(found.problem) == is_a_fault


def source(vtn, **fields):
    spec = {"name": "utility", "url": vtn.url, "secretRef": {"name": "key"}, "openADR": {}}
    return CurtailmentSource.model_validate(spec | fields)


async def test_events_are_followed_through_changes_a_new_token_an_outage_and_a_restart(
    site, caplog
):
    async def polled():
        site.now += 30
        await feed.refresh()
        return feed.curtailments

    past = [event(f"old-{n}", NOON - (n + 2) * HOUR, 1) for n in range(60)]
    with Vtn(*past, event("dr-1", NOON + HOUR, 6)) as vtn:
        vtn.page_size = 20
        await site.secret(sendTo=vtn.url, **LOGIN)
        utility = source(
            vtn, openADR={"query": {"programID": "p1"}}, scale=0.5, evictBelowPriority=9
        )
        feed = site.feed(utility)
        assert await polled() == (
            Curtailment(NOON + HOUR, NOON + 2 * HOUR, 3000, "utility-dr-1", 9),
        )
        assert {poll["programID"] for poll in vtn.polls} == {"p1"}

        vtn.events[-1] = event("dr-1", NOON, 4, each="PT3H")
        changed = (Curtailment(NOON, NOON + 3 * HOUR, 2000, "utility-dr-1", 9),)
        assert (await polled(), len(vtn.logins)) == (changed, 1)
        vtn.token = "s3cret-2"
        assert (await polled(), len(vtn.logins), feed.problem) == (changed, 2, None)

        for status in (503, 429):
            vtn.status = status
            assert await polled() == changed
            feed = site.feed(utility)
            assert await polled() == changed
            assert "using stale data" in feed.problem

        vtn.status, vtn.events = 200, past
        assert (await polled(), feed.problem) == ((), None)
    assert "s3cret" not in caplog.text


async def test_only_the_secret_names_the_server_that_gets_the_password(site):
    with Vtn(event("e", NOON, 1)) as vtn, Vtn() as login:
        await site.secret(sendTo=vtn.url, tokenUrl=f"{login.url}/oauth", scope="read_all", **LOGIN)
        assert len((await site.refreshed(source(vtn))).curtailments) == 1
        ((path, form),) = login.logins
        assert (path, form["scope"], vtn.logins) == ("/oauth", "read_all", [])

        assert "unless its key sendTo" in (await site.refreshed(source(login))).problem
        assert (len(login.logins), login.polls) == (1, [])


async def test_a_wrong_password_is_named_as_the_cause(site):
    with Vtn() as vtn:
        await site.secret(sendTo=vtn.url, clientId="site-7", clientSecret="s3cret")
        feed = await site.refreshed(source(vtn))
    expected = "utility: the login gave no token (HTTP 400); check clientId and clientSecret"
    assert feed.problem == expected
