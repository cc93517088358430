import pytest

from policies.model import value
from policies.model.envelope import Prices
from policies.model.pod import Phase, Pod, PodClass

PRICES = Prices(cpu_hour=0.05, memory_gib_hour=0.01)


def job(**fields):
    return Pod("ns/job", 4, 8 * 2**30, pod_class=PodClass.BATCH, **fields)


def test_price_is_by_cpu_and_memory_hour():
    assert value.price(job(), 1800, PRICES) == pytest.approx((0.20 + 0.08) / 2)


@pytest.mark.parametrize(
    ("late", "credit"), [(-5, 0), (49, 0), (50, 0.09), (100, 0.14), (299, 0.24), (9000, 0.34)]
)
def test_a_late_job_is_owed_its_step_plus_a_point_for_each_run_time_it_allowed(late, credit):
    pod = job(not_before=1000, due_at=5000)
    assert value.job_credit(pod, 1000, 5000 + late) == pytest.approx(credit)


def test_no_window_earns_more_than_sixty_percent_back():
    assert value.job_value(job(due_at=1e9), 3600, 2e9, PRICES) == pytest.approx(0.28 * 0.4)


@pytest.mark.parametrize(
    ("qos", "kept"), [(1, 1), (0.9995, 1), (0.999, 0.9), (0.98, 0.75), (0.9, 0.65), (0.5, 0.5)]
)
def test_a_service_loses_value_in_steps(qos, kept):
    assert value.service_value(job(), 3600, qos, PRICES) == pytest.approx(0.28 * kept)


def test_a_service_that_never_ran_earns_nothing():
    assert value.service_value(job(), 3600, 0, PRICES) == 0


def test_spare_cpu_makes_up_for_nothing():
    assert [value.qos(3, 2), value.qos(1, 2), value.qos(0, 0)] == [1, 0.5, 1]


def test_annotations_cannot_claim_more_than_a_day_of_the_requests():
    greedy = job(phases=(Phase(1e12, 1e6, 1e18),), estimate_seconds=1e12)
    assert value.claimed_value(greedy, 1e12, PRICES) == pytest.approx(0.28 * 24)


@pytest.mark.parametrize(
    ("end", "health", "satisfaction"), [(200, 1, 1), (225, 0.8, 0.75), (300, 0.5, 0), (600, 0.2, 0)]
)
def test_health_and_satisfaction_fall_after_the_due_date(end, health, satisfaction):
    pod = job(created_at=100, due_at=200)
    assert value.health(pod, end) == pytest.approx(health)
    assert value.satisfaction(pod, end) == pytest.approx(satisfaction)


def test_a_job_that_was_due_before_its_release_has_no_health():
    assert value.health(job(created_at=100, due_at=50), 200) == 0
