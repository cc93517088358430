import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.sources import RenewableSource
from controller.forecasts.fetching.ledger import Ledger
from policies.model.series import Series

START, DAY = 1.8e9, 86_400
DATA = Series(np.array([START, START + DAY]), np.array([1.0]))


def solcast(site):
    return RenewableSource(name="roof", solcast={"site": site}, secret_ref={"name": "solcast"})


def calls_over(days, sources_at, works=lambda now: True):
    """When each site is called, by replicas that share nothing but the stored text."""
    stored, calls = "{}", []
    for now in np.arange(START, START + days * DAY, 300).tolist():
        for source in sources_at(now):
            ledger = Ledger.model_validate_json(stored)
            if ledger.reserve(source, now):
                calls.append((now, source.solcast.site))
                if works(now):
                    ledger.succeeded(source, DATA, now)
                stored = ledger.model_dump_json()
    return calls


@settings(max_examples=8, deadline=None, derandomize=True)
@given(sites=st.integers(1, 3), edit_every=st.integers(1, 600), fail_every=st.integers(1, 5))
def test_no_day_has_more_than_ten_calls(sites, edit_every, fail_every):
    def sources_at(now):
        return [solcast(f"{site}-{now // 300 // edit_every:.0f}") for site in range(sites)]

    times = [now for now, _ in calls_over(2, sources_at, lambda now: now // 300 % fail_every)]
    assert len(times) > 10
    assert all(later - first >= DAY for first, later in zip(times, times[10:], strict=False))


def test_two_sites_on_one_account_share_its_calls_evenly():
    sources = [solcast("east"), solcast("west")]
    calls = calls_over(3, lambda now: sources)
    for site in ("east", "west"):
        gaps = np.diff([now for now, called in calls if called == site])
        assert len(gaps) >= 13
        assert gaps.max() <= DAY / 5 + 300


def test_an_outage_is_retried_soon_without_using_up_the_day():
    source = solcast("roof")
    times = [now - START for now, _ in calls_over(1, lambda now: [source], lambda now: False)]
    assert times[1] == 300
    assert times[-1] > DAY / 2


def test_a_clock_that_was_set_back_does_not_stop_the_calls():
    ledger, source = Ledger(), solcast("roof")
    assert ledger.reserve(source, START + 365 * DAY)
    assert ledger.reserve(source, START)
    assert not ledger.reserve(source, START + 1)
