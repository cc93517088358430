"""Measurements and fetched forecasts, from the outside in to what the operator does."""

import json
import time

import pytest

from simulator.local.admin import Refused
from tests.support import manifests, replies
from tests.support.cluster import OPERATOR_NAMESPACE, condition
from tests.support.commands import Commands
from tests.support.vtn import LOGIN, Vtn
from tests.support.waiting import eventually
from tests.support.website import Website, exporter_config

NOWHERE = "http://127.0.0.1"  # only ever in specs that are refused


def envelope(cluster):
    return cluster.get("PowerEnvelope", "site")


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_a_measured_drop_in_supply_throttles_whatever_the_forecast_says(
    cluster, kubelets, operator, start_prometheus
):
    def cpu_limit():
        return cluster.pod("web")["spec"]["containers"][0]["resources"]["limits"]["cpu"]

    with Website('solar_watts 1000\nipmi_dcmi_power_consumption_watts{instance="a"} 190\n') as site:
        prometheus = start_prometheus(config=exporter_config(site))
        queries = {
            "url": prometheus.url,
            "interval": "1s",
            "maxAge": "5s",
            "renewableWatts": {"query": "solar_watts"},
            "nodeWatts": {"preset": "IpmiExporter"},
        }
        sunny = [(time.time() - 60, 900), (time.time() + 3600, 900)]
        spec = {"grid": {"limitWatts": 0}, "telemetry": {"prometheus": queries}}
        cluster.add(
            manifests.node("a"), manifests.profile(), manifests.envelope("site", sunny, **spec)
        )
        eventually(lambda: envelope(cluster)["status"]["renewableWatts"] == 1000)
        eventually(lambda: envelope(cluster)["status"]["powerBasis"] == "Measured")
        assert envelope(cluster)["status"]["powerWatts"] == 190
        eventually(lambda: operator.metric("wattshed_power_measured_ratio", envelope="site") == 1)

        cluster.add(manifests.pod("web", cpu=4, limits={"cpu": "4"}, wattshed={"min-cpu": "500m"}))
        eventually(lambda: cluster.phase("web") == "Running")
        assert cpu_limit() == "4"
        site.answer("solar_watts 150\n")
        eventually(lambda: cpu_limit() != "4")

        # Without Prometheus the forecast and the profile stand in, and the status says so.
        prometheus.child.kill()
        eventually(lambda: envelope(cluster)["status"]["renewableWatts"] == 900)
        assert "cannot connect" in condition(envelope(cluster), "TelemetryHealthy")["message"]
        eventually(lambda: operator.metric("wattshed_renewable_measured", envelope="site") == 0)
        assert envelope(cluster)["status"]["powerBasis"] == "Modelled"
    assert "Traceback" not in operator.log()


def test_a_fetched_forecast_and_its_rate_limit_outlive_the_operator(cluster, start_operator):
    def forecast():
        return condition(envelope(cluster), "ForecastReady")

    reply = replies.solcast(time.time() // 3600 * 3600, (1.5, 1.5, 1.5))
    with Website(reply) as solcast:
        source = {
            "name": "roof",
            "solcast": {"site": "ab-12"},
            "url": solcast.url,
            "secretRef": {"name": "solcast"},
            "refresh": "1s",
            "rateLimit": {"calls": 100, "per": "100s"},
        }
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "solcast", "namespace": OPERATOR_NAMESPACE},
            "stringData": {"token": "s3cret", "sendTo": solcast.url},
        }
        cluster.add(
            manifests.node("a"), secret, manifests.envelope(renewable={"sources": [source]})
        )
        first = start_operator("--no-leader-elect")
        eventually(lambda: forecast()["reason"] == "Current")
        eventually(lambda: envelope(cluster)["status"]["renewableWatts"] == 1500)

        solcast.answer("", 429, {"Retry-After": "3600"})
        eventually(lambda: forecast()["reason"] == "Stale")
        first.kill()
        calls = len(solcast.requests)

        second = start_operator("--no-leader-elect")
        eventually(lambda: second.metric("wattshed_renewable_watts", envelope="site") == 1500)
        eventually(lambda: "rate limit is used up; using stale data" in forecast()["message"])
        assert len(solcast.requests) == calls
    assert envelope(cluster)["metadata"]["generation"] == 1
    assert "s3cret" not in first.log() + second.log() + str(envelope(cluster))


def test_prices_and_a_utilitys_events_reach_the_plan_and_outlive_the_operator(
    cluster, kubelets, start_operator, tmp_path
):
    def records():
        found = envelope(cluster)["status"].get("curtailments", [])
        return [(each["name"], each["limitWatts"], each["outcome"]) for each in found]

    def source_state():
        return condition(envelope(cluster), "CurtailmentSourcesReady")

    commands, now = Commands(cluster.kubeconfig), time.time() // 60 * 60
    dear = f"time,EUR/MWh\n{replies.iso(now, 0)},400\n{replies.iso(now, 1)},400\n"
    with Website(dear) as market, Vtn(replies.event("tariff", now, 0.3, kind="PRICE")) as vtn:
        fees = {"feePerKWh": 0.1, "taxPercent": 20}
        price = {
            "sources": [{"name": "spot", "file": {"url": f"{market.url}/p.csv"}, **fees}],
            "timeOfUse": {"perKWh": 0.05, "periods": [{"days": ["Sun"], "perKWh": 0.05}]},
        }
        utility = {
            "name": "utility",
            "url": vtn.url,
            "secretRef": {"name": "utility"},
            "openADR": {},
            "refresh": "1s",
            "rateLimit": {"calls": 100, "per": "100s"},
        }
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "utility", "namespace": OPERATOR_NAMESPACE},
            "stringData": {"sendTo": vtn.url, **LOGIN},
        }
        site = manifests.envelope(
            objective="Cost", grid={"price": price, "curtailmentSources": [utility]}
        )
        cluster.add(manifests.node("a", cpu=8), manifests.profile(watts=(100, 300)), secret, site)
        first = start_operator("--no-leader-elect")
        eventually(lambda: first.metric("wattshed_grid_price_per_kwh") == pytest.approx(0.6))
        eventually(lambda: source_state()["message"] == "utility: up to date; ignoring PRICE")
        shown = commands.text("forecast", "show", "--envelope=site", "--series=price", "-o", "csv")
        assert f"{replies.iso(now, 1)},0.6\n{replies.iso(now, 2)},0.05\n" in shown
        checked = commands.run("status", "--check").stdout
        assert all(name in checked for name in ("source spot", "source utility", "timeOfUse"))

        flexible = {"class": "batch", "due": "6h", "duration": "5m"}
        cluster.add(manifests.pod("flexible", wattshed=flexible))
        eventually(lambda: "held" in condition(cluster.pod("flexible"), "PodScheduled")["message"])

        vtn.events.append(replies.event("dr-1", now, 0.15))
        eventually(lambda: records() == [("utility-dr-1", 150, "Active")])
        (tmp_path / "site.yaml").write_text(json.dumps(site))
        assert "utility-dr-1" in str(commands.json("plan", "-f", tmp_path / "site.yaml"))

        # A job that comes while the operator and the utility are both away must still wait.
        vtn.status = 503
        first.kill()
        cluster.add(manifests.pod("big", cpu=6, wattshed={"class": "batch"}))
        second = start_operator("--no-leader-elect")
        eventually(lambda: "HTTP 503; using stale data" in source_state()["message"])
        eventually(lambda: condition(cluster.pod("big"), "PodScheduled")["status"] == "False")
        assert records() == [("utility-dr-1", 150, "Active")]

        vtn.status, vtn.events = 200, []
        eventually(lambda: cluster.node_of("big"))
        eventually(lambda: records()[0][2] != "Active")
        assert not cluster.node_of("flexible")

        # A source that is taken out leaves nothing for an alert to fire on.
        assert "CurtailmentSourcesReady" in second.get("/metrics")
        cluster.patch("PowerEnvelope", "site", {"spec": {"grid": {"curtailmentSources": None}}})
        eventually(lambda: "CurtailmentSourcesReady" not in second.get("/metrics"))
    told = first.log() + second.log() + str(envelope(cluster)) + str(cluster.events("site"))
    assert "s3cret" not in told and "Traceback" not in told


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"renewable": {"sources": [{"name": "roof"}]}}, "exactly one of"),
        ({"renewable": {"sources": [{"name": "a", "solcast": {"site": "../x"}}]}}, "should match"),
        (
            {
                "grid": {
                    "price": {"sources": [{"name": "a", "url": NOWHERE, "file": {"url": NOWHERE}}]}
                }
            },
            "file.url alone",
        ),
        (
            {
                "grid": {
                    "price": {"timeOfUse": {"perKWh": 1, "periods": [{"from": "5pm", "perKWh": 2}]}}
                }
            },
            "should match",
        ),
        ({"telemetry": {"prometheus": {"url": "http://me:pw@127.0.0.1"}}}, "should match"),
        ({"telemetry": {"prometheus": {"url": "http://127.0.0.1", "podCpu": {}}}}, "or a query"),
    ],
)
def test_the_api_server_refuses_a_source_that_cannot_work(cluster, spec, message):
    with pytest.raises(Refused, match=message):
        cluster.create(manifests.envelope(**spec))
