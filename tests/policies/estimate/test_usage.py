"""Services' CPU over the day."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.estimate.learned import Learned
from policies.estimate.usage import MAX_WORKLOADS
from tests.policies.estimate.lessons import DAY, START, observe_use, standing, with_usage
from tests.policies.sites import HOUR, service

WEB = service("shop/web-1", 4, node="n0", namespace="shop", workload="Deployment/web")


def steady(cores):
    return lambda times: np.full(len(times), cores)


def office_hours(times):
    return np.where((times % DAY >= 9 * HOUR) & (times % DAY < 17 * HOUR), 3.0, 0.5)


def watch(learned, hours, cores, pod=WEB):
    for now in START + np.arange(*hours, 0.25) * HOUR:
        observe_use(learned, [pod], now, cores)


def test_live_use_is_believed_after_three_and_a_half_hours():
    learned = Learned()
    watch(learned, (0, 3.4), 0.5)
    assert learned.peak_cpu(WEB, START, 0.9) == 4
    watch(learned, (3.5, 3.6), 0.5)
    assert learned.peak_cpu(WEB, START, 0.9) == pytest.approx(0.5)
    report = standing(learned, "service_cpu")
    assert (report.error, report.declared_error) == pytest.approx((0, 0.1 * 3.5))


def test_what_is_learned_outlives_the_pod_and_stays_in_its_namespace():
    learned = with_usage([WEB], steady(0.5))
    assert learned.mean_cpu(replace(WEB, key="shop/web-2", node=None), 0.5) == 0.5
    assert learned.mean_cpu(replace(WEB, key="bank/web-1", namespace="bank"), 0.5) == 4


def test_the_day_has_its_shape_and_the_peak_is_seen_coming():
    learned = with_usage([WEB], office_hours)
    tomorrow = learned.cpu_ahead(WEB, START + DAY + np.array([2, 4, 11, 14]) * HOUR, 0.9)
    assert tomorrow[[0, 2]] == pytest.approx([0.5, 3], rel=0.05)
    watch(learned, (0, 3), 0.5)
    assert learned.peak_cpu(WEB, START, 0.9) == pytest.approx(0.5)
    watch(learned, (3, 7), 0.5)
    assert learned.peak_cpu(WEB, START, 0.9) == pytest.approx(3)


def test_a_spike_counts_at_once():
    learned = with_usage([WEB], steady(0.5))
    observe_use(learned, [WEB], START, 2.5)
    assert learned.peak_cpu(WEB, START, 0.5) == 2.5


def test_each_workload_is_judged_by_itself():
    honest = replace(WEB, key="shop/db-1", workload="StatefulSet/db")
    noise = np.random.default_rng(0).uniform
    learned = with_usage([WEB], steady(0.5))
    with_usage([honest], lambda times: np.minimum(noise(3, 4.2, len(times)), 4), learned=learned)
    assert (learned.mean_cpu(WEB, 0.5), learned.mean_cpu(honest, 0.5)) == (0.5, 4)


def test_after_six_hours_without_measurements_the_request_counts_again():
    learned = with_usage([WEB], steady(0.5))
    watch(learned, (0, 5), None)
    assert learned.mean_cpu(WEB, 0.5) == 0.5
    watch(learned, (5, 7), None)
    assert learned.mean_cpu(WEB, 0.5) == 4


def test_a_throttled_pod_does_not_teach_that_it_wants_little():
    learned, throttled = Learned(), replace(WEB, resized_limit=0.5)
    watch(learned, (0, 6), 0.5, throttled)
    assert learned.peak_cpu(WEB, START, 0.9) == 4


def test_learning_goes_on_after_the_clock_is_put_back():
    learned = Learned()
    watch(learned, (1000, 1001), 3)
    watch(learned, (0, 4), 0.5)
    assert learned.peak_cpu(WEB, START, 0.9) == pytest.approx(0.5)


def test_workloads_past_the_limit_count_as_declared_until_others_have_gone():
    learned = Learned()
    crowd = [service(f"p{index}", 1, node="n0") for index in range(MAX_WORKLOADS)]
    observe_use(learned, crowd, START - HOUR, 0.1)
    watch(learned, (0, 4), 0.5)
    assert learned.mean_cpu(WEB, 0.5) == 4
    watch(learned, (4, 16), 0.5)
    assert learned.mean_cpu(WEB, 0.5) == 0.5


def test_the_90_percent_quantile_covers_nine_half_hours_in_ten():
    draw = np.random.default_rng(2)
    pods = [service(f"p{index}", 8, node="n0") for index in range(300)]
    learned = with_usage(pods, lambda times: draw.lognormal(-1, 0.5, len(times)), days=7)
    high = [learned.cpu_ahead(pod, START + np.array([0, 1800]), 0.9) for pod in pods]
    peaks = draw.lognormal(-1, 0.5, (len(pods), 50, 6)).max(axis=2)
    assert 0.87 <= np.mean(peaks <= np.array(high)) <= 0.93
    assert 0.87 <= standing(learned, "service_cpu").coverage <= 0.93


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.floats(0, 1), st.floats(0, 2) | st.floats(-1e6, 1e6) | st.just(np.nan)),
        min_size=20,
        max_size=40,
    )
)
def test_any_measurements_give_rising_quantiles_within_the_limit(samples):
    learned, now, pod = Learned(), START, replace(WEB, declared_limit=6)
    for hours, cores in samples:
        now += hours * HOUR
        observe_use(learned, [pod], now, cores)
    edges = now + np.array([0, 60, HOUR, 3 * DAY])
    answers = np.array(
        [
            [
                learned.peak_cpu(pod, now, q),
                learned.mean_cpu(pod, q),
                *learned.cpu_ahead(pod, edges, q),
            ]
            for q in (0.1, 0.5, 0.9, 1)
        ]
    )
    assert ((answers >= 0) & (answers <= 6)).all() and (np.diff(answers, axis=0) > -1e-6).all()
