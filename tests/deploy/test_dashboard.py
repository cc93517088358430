"""There is no Grafana here, so each panel's queries are put to a real Prometheus."""

import json
import math
import time
import urllib.parse
from dataclasses import replace

import pytest

from controller.kube.times import timestamp
from simulator.demo.day import solar_day
from simulator.live.objects import ENVELOPE
from simulator.live.replay import LiveReplay
from tests.support.cluster import ROOT
from tests.support.prometheus import fetch
from tests.support.waiting import eventually

DAY_SECONDS = 30
GRAMS_PER_KWH = 300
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
    cluster.patch("PowerEnvelope", ENVELOPE, {"spec": {"grid": {"carbon": {"forecast": carbon}}}})
    for _ in hours:
        pass
    end = time.time()
    cluster.patch("PowerEnvelope", ENVELOPE, {"spec": {"mode": "Observe"}})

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

    def shown(title):
        return sum(ask(prometheus, PANELS[title]["targets"][0], start, end))

    # The kubelets' own meters are the truth. A second of this day is 48 minutes, hence the margin.
    truth = replay.outcome(day.end_s)
    assert shown("Energy") == pytest.approx(truth.energy_kwh / replay.clock.speed, rel=0.3)
    assert shown("Energy by namespace") == pytest.approx(shown("Energy"), rel=0.2)
    assert shown("Green share") == pytest.approx(truth.green_share, abs=0.2)
    grid_kwh = shown("Energy") * (1 - shown("Green share"))
    assert shown("Carbon") == pytest.approx(grid_kwh * GRAMS_PER_KWH, rel=0.3)
    assert not ask(prometheus, PANELS["Energy"]["targets"][0], start, end, "another")
