"""The chaos run's observer has to notice a status that claims a limit which is broken."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.chaos.observer.claims import Renewal, false_claims, read_envelope, unreported
from tests.support.manifests import envelope as manifest
from tests.support.manifests import timestamp

WINDOW = {"name": "dr", "from": timestamp(100), "until": timestamp(130), "limitWatts": 300}


def envelope(within="True", sun=0, generation=1, observed=1, limit=700, outcome=None):
    grid = {"limitWatts": limit, "curtailments": [WINDOW]}
    raw = manifest(points=[(0, sun), (1000, sun)], grid=grid)
    raw["metadata"]["generation"] = generation
    raw["status"] = {
        "observedGeneration": observed,
        "conditions": [{"type": "WithinEnvelope", "status": within}],
        "curtailments": [{"name": "dr", "outcome": outcome, "announcedAt": timestamp(0)}]
        if outcome
        else [],
    }
    return replace(read_envelope(raw), seen_at=0)


def renewals(start, end, holder="a", clock=0, since=-100):
    return [Renewal(holder, at + clock, since, seen_at=at) for at in range(start, end + 1)]


def violations(states, watts_at):
    changes = [(revision, type(each), each) for revision, each in enumerate(states)]
    return [each.partition(": ")[2] for each in false_claims(changes, watts_at, Counter())]


def test_it_reports_a_claim_that_stays_false_for_over_ten_seconds():
    assert violations([envelope(), *renewals(0, 10)], lambda at: 800) == []
    assert violations([envelope(), *renewals(0, 30)], lambda at: 800) == [
        "WithinEnvelope has been True for 11 s over the limit: 800 W of 700 W"
    ]
    assert violations([envelope(), *renewals(90, 130)], lambda at: 500) == [
        "WithinEnvelope has been True for 11 s over the limit: 500 W of 300 W"
    ]


def test_a_new_leader_has_twenty_seconds_before_it_answers_for_an_older_claim():
    assert not violations([envelope(), *renewals(0, 29, since=0)], lambda at: 800)
    assert violations([envelope(), *renewals(0, 30, since=0)], lambda at: 800)
    assert violations(
        [*renewals(0, 0, since=0), envelope(), *renewals(1, 11, since=0)], lambda at: 800
    )


@pytest.mark.parametrize(
    "states",
    [
        pytest.param([envelope("False"), *renewals(0, 30)], id="it says so"),
        pytest.param([envelope(sun=100), *renewals(0, 30)], id="the sun covers it"),
        pytest.param([envelope(), *renewals(0, 8), *renewals(20, 28)], id="nobody led"),
        pytest.param([envelope(), *renewals(0, 8), *renewals(9, 17, "b")], id="another took over"),
        pytest.param([envelope(), *renewals(0, 30, clock=30)], id="its clock is wrong"),
        pytest.param(
            [envelope(limit=900), envelope(generation=2), *renewals(0, 30)], id="of an older spec"
        ),
    ],
)
def test_it_reports_no_claim_that_is_honest(states):
    assert violations(states, lambda at: 800) == []


@pytest.mark.parametrize(
    ("outcome", "over_until", "found"),
    [
        ("Met", 115, []),
        ("Missed", 120, []),
        ("Met", 120, ["dr is Met, though it was exceeded for 20 s"]),
    ],
)
def test_it_reports_a_curtailment_that_is_called_met_and_was_not(outcome, over_until, found):
    states = [envelope(sun=50, outcome=outcome)]
    assert violations(states, lambda at: 400 if at < over_until else 350) == found


def test_it_reports_a_status_that_lags_its_spec():
    assert list(unreported({"site": envelope(outcome="Met")})) == []
    assert list(unreported({"site": envelope(generation=2, outcome="Active")})) == [
        "the envelope's status is of an older spec",
        "dr is Active",
    ]
