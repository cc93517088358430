import contextlib
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.base import DURATION_PATTERN, parse_duration
from controller.cache.quantities import quantity
from controller.cache.selectors import label_selector
from controller.kube.times import duration, epoch_seconds

seeded = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("500m", 0.5),
        ("2", 2),
        (".5", 0.5),
        ("1500000n", 0.0015),
        ("1k", 1000),
        ("1.5Gi", 1_610_612_736),
        ("129e6", 129_000_000),
        ("1E3", 1000),
        ("1E", 1e18),
        ("1e999", 2.0**63),
    ],
)
def test_a_quantity_is_read_in_base_units(text, value):
    assert quantity(text) == value


@pytest.mark.parametrize("text", ["", "NaN", "inf", "1K", "1 Gi", "1GB", "1_000", "٣", "9" * 99])
def test_what_kubernetes_would_refuse_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        quantity(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90m", 5400), ("1h30m", 5400), ("1h 30m", 5400), ("1.5h", 5400), ("2d", 172_800), ("0", 0)],
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert duration(text) == parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["90", "-1h", "1e9h", "nanh", "h", "1H", "1s" * 40])
def test_a_duration_needs_plain_numbers_with_units(text):
    with pytest.raises(ValueError, match="not a duration"):
        duration(text)


@pytest.mark.parametrize("text", ["0", "999999999d", "0.000000001ms", "1d1h1m1s1ms", "1s1d"])
def test_the_extremes_that_the_api_server_accepts_can_be_read(text):
    assert re.fullmatch(DURATION_PATTERN, text)
    assert parse_duration(text) >= 0


def test_a_time_keeps_its_offset_and_needs_one():
    assert (
        epoch_seconds("1970-01-01T02:00:00+01:00") == epoch_seconds("1970-01-01t01:00:00z") == 3600
    )
    with pytest.raises(ValueError, match="no time zone"):
        epoch_seconds("2027-06-01T18:00:00")


@seeded
@given(st.text("0123456789.+-:eEmMGiksdhTZ ", max_size=30) | st.text())
@pytest.mark.parametrize("parse", [quantity, duration, epoch_seconds])
def test_any_text_gives_a_finite_number_or_a_value_error(parse, text):
    with contextlib.suppress(ValueError):
        assert math.isfinite(parse(text))


def test_an_empty_selector_matches_everything_and_an_absent_one_nothing():
    assert label_selector({}).matches({})
    assert not label_selector(None).matches({"": ""})
