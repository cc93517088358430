"""Renewable power ahead. The sun peaks at 1,000 W."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.estimate.learned import Learned
from policies.model.envelope import Envelope
from tests.policies.estimate.lessons import (
    QUARTER,
    observe_supply,
    standing,
    sun,
    supply_ahead,
)


def coming(snapshot, quarters=13):
    return sun(snapshot.now + np.arange(quarters) * QUARTER)


@pytest.mark.parametrize(
    "forecast",
    [lambda times: 1.5 * sun(times), lambda times: sun(times, noon=14), None],
    ids=["too high", "two hours late", "missing"],
)
def test_a_wrong_forecast_is_corrected_within_days(forecast):
    learned = Learned()
    morning = observe_supply(learned, sun, forecast, hours=3 * 24 + 8)
    assert supply_ahead(learned, morning) == pytest.approx(coming(morning), abs=50)
    for model in ("renewable_1h", "renewable_3h"):
        report = standing(learned, model)
        assert report.in_use and report.error < report.declared_error


def test_a_forecast_that_is_right_is_left_as_it_is():
    learned, noise = Learned(), np.random.default_rng(0).lognormal
    morning = observe_supply(learned, lambda times: sun(times) * noise(0, 0.1), sun, hours=32)
    assert not standing(learned, "renewable_1h").in_use
    assert supply_ahead(learned, morning)[4] == pytest.approx(coming(morning)[4])


def test_each_envelope_has_its_own_model_and_none_is_used_without_the_meter():
    learned = Learned()
    morning = observe_supply(learned, lambda times: sun(times) / 2, sun, hours=10)
    assert supply_ahead(learned, morning)[1] < 0.6 * coming(morning)[1]
    elsewhere = replace(morning, envelope=Envelope("other", morning.envelope.renewable))
    unmetered = replace(morning, readings=replace(morning.readings, renewable_watts=None))
    for snapshot in (elsewhere, unmetered):
        assert supply_ahead(learned, snapshot) == pytest.approx(coming(morning))


def test_a_bright_evening_promises_nothing_for_the_night():
    learned = Learned()
    evening = observe_supply(learned, lambda times: 2 * sun(times), sun, hours=24 + 17)
    assert supply_ahead(learned, evening)[5:] == pytest.approx(0, abs=1e-6)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([0, 1e-3, 1e3, 1e9]), st.booleans())
def test_any_readings_give_watts_between_zero_and_the_most_ever_seen(seed, most, has_forecast):
    learned, draw = Learned(), np.random.default_rng(seed)

    def erratic(times):
        return draw.choice([0, -most, most / 3, most, np.nan], len(times))

    last = observe_supply(learned, erratic, sun if has_forecast else None, hours=26)
    last = replace(last, readings=replace(last.readings, renewable_watts=most))
    watts = supply_ahead(learned, last, quarters=300)
    assert ((watts >= -1e-6) & (watts <= max(most, 1000) * 1.000001)).all()
