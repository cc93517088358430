"""Timing by whatever the envelope knows: nothing, an old forecast, carbon or prices."""

import time

import pytest

from tests.support import manifests
from tests.support.cluster import condition
from tests.support.waiting import eventually

FLEXIBLE = {"class": "batch", "due": "1h", "duration": "5m"}


def site(cluster):
    return cluster.get("PowerEnvelope", "site")


def reasons(cluster, pod):
    return [event["reason"] for event in cluster.events(pod)]


def series(field, *steps):
    return {"forecast": [{"time": manifests.timestamp(at), field: value} for at, value in steps]}


def test_pods_start_at_once_when_there_is_nothing_to_wait_for(cluster, kubelets, operator):
    assert (operator.get("/healthz"), operator.get("/readyz")) == ("ok\n", "ok\n")
    cluster.add(manifests.node("a", cpu=8), manifests.profile())
    cluster.add(manifests.pod("no-envelope", wattshed=FLEXIBLE))
    eventually(lambda: reasons(cluster, "no-envelope") == ["Scheduled"])
    eventually(lambda: operator.metric("wattshed_nodes", envelope="(none)", state="on") == 1)

    now = time.time()
    cluster.add(manifests.envelope(points=[(now - 7200, 0), (now - 5400, 900)]))
    forecast = eventually(lambda: condition(site(cluster), "ForecastReady"))
    assert (forecast["status"], forecast["reason"]) == ("False", "Expired")
    assert forecast["message"].endswith("so pods are placed at once")
    assert operator.metric("wattshed_forecast_stale", series="renewable") == 1
    cluster.add(manifests.pod("expired", wattshed=FLEXIBLE))
    eventually(lambda: reasons(cluster, "expired") == ["Scheduled"])

    night = manifests.forecast([(now - 60, 0), (now + 600, 900), (now + 1500, 900)])
    cluster.patch("PowerEnvelope", "site", {"spec": {"renewable": {"forecast": night}}})
    eventually(lambda: condition(site(cluster), "ForecastReady")["status"] == "True")
    cluster.add(manifests.pod("malformed", wattshed=FLEXIBLE | {"due": "tomorrow"}))
    eventually(lambda: reasons(cluster, "malformed") == ["InvalidAnnotation", "Scheduled"])
    assert "wattshed.dev/due" in cluster.events("malformed")[0]["message"]

    # An edit that brings the sun forward releases a held job without waiting for any timer.
    cluster.add(manifests.pod("held", wattshed=FLEXIBLE))
    eventually(lambda: reasons(cluster, "held") == ["WaitingForGreenPower"])
    day = manifests.forecast([(now - 60, 900), (now + 600, 900), (now + 1500, 0)])
    cluster.patch("PowerEnvelope", "site", {"spec": {"renewable": {"forecast": day}}})
    eventually(lambda: cluster.node_of("held"), timeout=6)

    cluster.add(manifests.envelope("twin"))
    for name in ("site", "twin"):
        eventually(
            lambda name=name: (
                condition(cluster.get("PowerEnvelope", name), "Overlapping")["reason"]
                == "SharedNodes"
            )
        )
    assert "Traceback" not in operator.log()


def test_carbon_and_prices_time_jobs_and_are_accounted(cluster, kubelets, operator):
    now = time.time()
    edges = (now - 60, now + 900, now + 3600)
    carbon = series("gramsPerKWh", *zip(edges, (400, 50, 50), strict=True))
    price = series("perKWh", *zip(edges, (-0.2, 0.3, 0.3), strict=True))
    cluster.add(manifests.node("a"), manifests.profile(watts=(100, 200)))
    cluster.add(manifests.envelope(objective="Carbon", grid={"carbon": carbon, "price": price}))
    eventually(lambda: condition(site(cluster), "ForecastReady")["status"] == "True")
    cluster.add(manifests.pod("job", wattshed=FLEXIBLE))
    eventually(lambda: "held until" in condition(cluster.pod("job"), "PodScheduled")["message"])

    cluster.patch("PowerEnvelope", "site", {"spec": {"objective": "Cost"}})
    eventually(lambda: cluster.node_of("job"))

    eventually(lambda: operator.metric("wattshed_energy_joules_total") > 100)
    scraped = operator.scrape()
    kwh = scraped("wattshed_energy_joules_total", source="grid") / 3.6e6
    assert scraped("wattshed_carbon_grams_total") == pytest.approx(400 * kwh)
    assert scraped("wattshed_cost_total", direction="earned") == pytest.approx(0.2 * kwh)
    assert scraped("wattshed_cost_total", direction="paid") == 0


def test_value_credits_health_and_satisfaction_tell_a_late_job_from_a_punctual_one(
    cluster, kubelets, operator
):
    prices = {"cpuHour": 3600, "memoryGiBHour": 0}  # a core for a second is worth 1
    cluster.add(manifests.node("a"), manifests.envelope(prices=prices), manifests.pod("web"))
    eventually(lambda: operator.metric("wattshed_value_total", **{"class": "service"}) > 0)
    assert operator.metric("wattshed_service_qos_ratio") == 1

    cluster.add(manifests.job("punctual", wattshed=FLEXIBLE | {"duration": "3s"}))
    eventually(lambda: operator.metric("wattshed_batch_jobs_total", outcome="on_time") == 1)
    assert operator.metric("wattshed_value_total", **{"class": "batch"}) == pytest.approx(3, abs=1)
    assert operator.metric("wattshed_credits_total") == 0
    assert operator.metric("wattshed_batch_job_health_ratio_sum") == 1
    assert operator.metric("wattshed_batch_job_satisfaction_ratio_sum") == 1

    hopeless = FLEXIBLE | {"duration": "5s", "due": "2s"}
    cluster.add(manifests.pod("late", wattshed=hopeless, restartPolicy="Never"))
    eventually(lambda: "DueDateAtRisk" in reasons(cluster, "late"))
    eventually(lambda: operator.metric("wattshed_batch_jobs_total", outcome="late") == 1)
    assert operator.metric("wattshed_credits_total", **{"class": "batch"}) > 0
    assert 1 < operator.metric("wattshed_batch_job_health_ratio_sum") <= 1 + 2 / 4
    assert operator.metric("wattshed_batch_job_satisfaction_ratio_sum") == 1
