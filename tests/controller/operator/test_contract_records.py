"""The records of curtailments and of the peak, followed on a clock of the test's own."""

import math
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from controller import metrics
from controller.api.envelope import PowerEnvelopeSpec
from controller.api.status import PowerEnvelopeStatus
from controller.kube.events import Events
from controller.scheduler.sites.planning import Planning
from controller.scheduler.sites.site import Site
from controller.status.balance import balance
from controller.status.curtailments import MOST_ENDED, CurtailmentRecords
from controller.status.peak import PeakRecord
from policies.model.envelope import Curtailment, Envelope
from policies.model.plan import Plan
from policies.power.curtailing import steering_limit
from tests.policies.sites import site as snapshot_of

IDLE = balance(snapshot_of([]))
T = 1_800_000_000


@pytest.fixture(autouse=True)
def forget_metrics():
    yield
    metrics.drop("site")


def follow(record, start, end, watts, **fields):
    for now in range(int(start), int(end), 10):
        record.follow(max(now - 10, start), now, replace(IDLE, draw=watts, **fields))


def records_of(*windows, stored=(), ended=lambda *_: None):
    site = Site("site", envelope=Envelope("site", curtailments=windows))
    return CurtailmentRecords(site, stored, Events(api=None), ended), site


@pytest.mark.parametrize(("away", "outcome"), [(300, "Met"), (400, "Unknown")])
def test_a_curtailment_that_went_partly_unseen_is_not_called_met(away, outcome):
    window, ended = Curtailment(1000, 4600, 200, "dr"), []
    first, _ = records_of(window)
    follow(first, 0, 2000, 150)
    second, _ = records_of(window, stored=first.status(), ended=lambda *facts: ended.append(facts))
    follow(second, 2000 + away, 5000, 150, basis="Measured")
    [status] = second.status()
    assert (status.outcome, status.basis) == (outcome, "Mixed")
    assert ended == [("dr", True if outcome == "Met" else None, 0)]


@pytest.mark.parametrize(("back", "outcome"), [(30, "Met"), (110, "Unknown")])
def test_nor_is_a_short_one_that_was_seen_only_at_its_ends(back, outcome):
    records, _ = records_of(Curtailment(0, 125, 200, "dr"))
    follow(records, 0, 30, 150)
    follow(records, back, 140, 150)
    assert [each.outcome for each in records.status()] == [outcome]


def test_nodes_that_count_for_nothing_can_show_a_miss_but_not_that_it_was_met():
    records, _ = records_of(Curtailment(0, 600, 200, "a"), Curtailment(0, 600, 100, "b"))
    follow(records, 0, 700, 150, uncounted_nodes=1)
    assert [each.outcome for each in records.status()] == ["Unknown", "Missed"]


def test_a_cancelled_curtailment_is_judged_so_far_or_forgotten_if_it_had_not_begun():
    records, site = records_of(Curtailment(0, 900, 100, "begun"), Curtailment(800, 900, 0, "later"))
    follow(records, 0, 370, 200)
    site.envelope = Envelope("site")
    follow(records, 370, 400, 200)
    [status] = records.status()
    assert (status.name, status.until.timestamp(), status.over_wh) == ("begun", 370, 10)


def test_no_peak_is_stated_before_any_time_has_been_seen():
    records, _ = records_of(Curtailment(0, 900, 100, "dr"))
    follow(records, 50, 51, 200)
    assert [(each.outcome, each.peak_watts) for each in records.status()] == [("Active", None)]


def listing(*windows):
    times = ({"from": start, "until": until} for start, until in windows)
    listed = [{"name": "dr", "limitWatts": 100} | each for each in times]
    return PowerEnvelopeSpec.model_validate({"grid": {"curtailments": listed}})


def steered(site, now, spec=None):
    site.adopt(spec or site.spec)
    site.follow_forecasts(now)
    return steering_limit(snapshot_of([], now=now, curtailments=site.envelope.curtailments))


def test_load_returns_in_steps_from_a_withdrawn_curtailment_also_under_a_new_leader():
    first = Site("site")
    assert steered(first, T + 10, listing((T, T + 7200))) == 100
    assert steered(first, T + 1200, listing()) == pytest.approx(100 + 160 / 6)
    records = CurtailmentRecords(first, (), Events(api=None), lambda *_: None)
    follow(records, T + 1190, T + 1220, 90)
    second = Site("site")
    second.resume(PowerEnvelopeStatus(curtailments=records.status()).to_raw())
    for site in (first, second):
        assert steered(site, T + 1450, listing()) == pytest.approx(180)
        assert steered(site, T + 1800) == math.inf and site.envelope.curtailments == ()


def test_nothing_is_shed_for_a_curtailment_that_was_over_when_it_came():
    assert steered(Site("site"), T + 3660, listing((T, T + 3600))) == math.inf


@pytest.mark.parametrize(
    ("spec", "effect"),
    [
        (listing((T, T + 60)), "as soon as the envelope has room"),
        (PowerEnvelopeSpec(grid={"demandCharge": {"perKW": 14}}), "to keep the peak down"),
    ],
)
def test_with_no_forecast_a_contract_still_makes_pods_wait(spec, effect):
    site = Site("site")
    site.adopt(spec)
    assert effect in site.forecasts.condition(spec, T).message


def test_a_plan_is_awaited_from_an_edit_until_one_that_saw_it_is_made():
    planning = Planning()
    planning.begin()
    assert not planning.on_its_way
    planning.edited = True
    planning.finish(Plan(0, 1, {}))
    assert planning.on_its_way
    planning.begin()
    assert planning.on_its_way
    planning.finish(Plan(0, 1, {}))
    assert not planning.on_its_way


def test_the_list_is_bounded_and_has_only_the_next_of_each_name():
    records, _ = records_of(*(Curtailment(at, at + 50, 200, "dr") for at in range(0, 9000, 100)))
    follow(records, 0, 5070, 150)
    assert [each.outcome for each in records.status()] == ["Met"] * MOST_ENDED + ["Pending"]


def test_the_peak_starts_afresh_with_the_month_of_the_sites_zone():
    site = Site("site", spec=PowerEnvelopeSpec(time_zone="Asia/Kathmandu"))
    midnight = datetime(2027, 3, 1, tzinfo=ZoneInfo("Asia/Kathmandu")).timestamp()
    ended = {}
    record = PeakRecord(site, None, ended.__setitem__)
    follow(record, midnight - 2700, midnight - 1800, 3000)
    follow(record, midnight - 1800, midnight, 1000)
    assert (site.peak.watts, site.peak.period_end) == (3000, midnight)
    follow(record, midnight, midnight + 910, 500)
    assert (site.peak.watts, site.peak.period_end) == (500, midnight + 31 * 86_400)
    follow(record, midnight + 900, midnight + 1510, 800)
    record.close()
    assert ended[midnight + 900] == record.status.watts == 800
