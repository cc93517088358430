import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.forecasts import curves
from policies.model.series import Series


def series(edges, values):
    return Series(np.array(edges, dtype=float), np.array(values, dtype=float))


def joules(curve):
    return float(curve.values @ np.diff(curve.edges))


STEPS = st.lists(st.tuples(st.integers(1, 7200), st.floats(0, 1e6)), min_size=1, max_size=20)
CURVES = STEPS.map(
    lambda steps: series(1.8e9 + np.cumsum([17, *(s for s, _ in steps)]), [w for _, w in steps])
)


@settings(deadline=None, derandomize=True)
@given(a=CURVES, b=CURVES, step=st.sampled_from([60, 900, 3600, 86_400]))
def test_resampling_summing_and_writing_as_points_conserve_energy(a, b, step):
    assert joules(curves.resampled(a, step)) == pytest.approx(joules(a))
    assert joules(curves.summed([a, b])) == pytest.approx(joules(a) + joules(b))
    rewritten = Series.from_points(*zip(*curves.points(a), strict=True))
    assert (rewritten.end, joules(rewritten)) == (a.end, pytest.approx(joules(a)))


def test_an_overlay_prefers_the_first_and_holds_across_a_hole():
    parts = [series([10, 20], [1]), series([0, 30], [2]), series([40, 50], [3])]
    assert curves.overlaid(parts).values.tolist() == [2, 1, 2, 2, 3]
