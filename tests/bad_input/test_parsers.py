"""A sample of `python -m benchmarks.fuzz`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bad_input.parsers import PARSERS, check, damaged


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.mark.parametrize("name", PARSERS)
def test_the_samples_are_right_to_begin_with(name, folder):
    for sample in PARSERS[name].samples:
        assert check(PARSERS[name], sample.encode(), folder) is None, sample


@pytest.mark.parametrize("name", PARSERS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(random=st.randoms(use_true_random=False))
def test_damaged_input_gives_finite_values_or_one_line_of_refusal(name, folder, random):
    parser = PARSERS[name]
    check(parser, damaged(random, random.choice(parser.samples).encode()), folder)
