"""There is no Grafana here, so each panel's queries are put to a real Prometheus."""

import json
import math
import time
import urllib.parse
from dataclasses import replace

import pytest

from controller.kube.times import timestamp
from simulator.live.objects import ENVELOPE
from simulator.live.replay import LiveReplay
from tests.support import manifests
from tests.support.cluster import ROOT
from tests.support.prometheus import fetch
from tests.support.waiting import eventually
from wattshed.demo.day import solar_day

DAY_SECONDS, STEADY_SECONDS = 30, 8
GRAMS_PER_KWH, SUN_WATTS = 300, 500
BOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in BOARD["panels"] if panel["type"] != "row"}


def ask(prometheus, target, start, end, envelope=".*"):
    """The finite values that Grafana would get for this time range."""
    query = target["expr"].replace("$envelope", envelope).replace("$__rate_interval", "10s")
    query = query.replace("$__range", f"{math.ceil(end - start)}s")
    endpoint, times = "query_range", {"start": start, "end": end, "step": 1}
    if target["instant"]:
        endpoint, times = "query", {"time": end}
    parameters = urllib.parse.urlencode({"query": query, **times})
    found = json.loads(fetch(f"{prometheus.url}/api/v1/{endpoint}?{parameters}"))["data"]["result"]
    samples = [sample for each in found for sample in each.get("values") or [each["value"]]]
    return [float(value) for _, value in samples if math.isfinite(float(value))]


def test_panels_fill_the_grid_without_overlapping():
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in BOARD["panels"])
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    height = max(y for _, y in cells) + 1
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(height)]


def test_every_query_has_data_after_the_demos_day(cluster, kubelets, operator, start_prometheus):
    prometheus = start_prometheus(operator.address)
    eventually(lambda: prometheus.value("wattshed_leader") == 1)
    day = replace(solar_day(), grid_limit_watts=2500)
    replay = LiveReplay(day, cluster, kubelets, speed=day.end_s / DAY_SECONDS)
    hours = replay.play("adaptive")
    next(hours)
    start = time.time()
    carbon = [{"time": timestamp(start + at), "gramsPerKWh": GRAMS_PER_KWH} for at in (-60, 3600)]
    price = [{"time": each["time"], "perKWh": 0.2} for each in carbon]
    window = {"name": "dr", "from": timestamp(start), "until": timestamp(start + 3600)}
    grid = {"carbon": {"forecast": carbon}, "price": {"forecast": price}}
    grid["curtailments"] = [window | {"limitWatts": 2500}]
    cluster.patch("PowerEnvelope", ENVELOPE, {"spec": {"grid": grid}})
    for _ in hours:
        pass
    # Then every node comes on under a steady sun, which gives figures that can be checked.
    sun = {"forecast": manifests.forecast([(start, SUN_WATTS), (start + 3600, SUN_WATTS)])}
    cluster.patch("PowerEnvelope", ENVELOPE, {"spec": {"mode": "Observe", "renewable": sun}})

    def all_have_data():
        empty = [
            f"{title}: {target['expr']}"
            for title, panel in PANELS.items()
            for target in panel["targets"]
            if not ask(prometheus, target, start, time.time(), ENVELOPE)
        ]
        assert not empty
        return True

    eventually(all_have_data, interval=2)

    def agrees_with_the_kubelets_meters():
        end = time.time()

        def shown(title):
            return sum(ask(prometheus, PANELS[title]["targets"][0], end - STEADY_SECONDS, end))

        kwh = day.pue * kubelets.joules(end - STEADY_SECONDS, end) / 3.6e6
        green_kwh = SUN_WATTS * STEADY_SECONDS / 3.6e6
        assert shown("Energy") == pytest.approx(kwh, rel=0.1)
        assert shown("Energy by namespace") == pytest.approx(kwh, rel=0.1)
        assert shown("Green share") == pytest.approx(green_kwh / kwh, rel=0.1)
        assert shown("Carbon") == pytest.approx((kwh - green_kwh) * GRAMS_PER_KWH, rel=0.1)
        return True

    eventually(agrees_with_the_kubelets_meters, interval=1)
    assert not ask(prometheus, PANELS["Energy"]["targets"][0], start, time.time(), "another")
