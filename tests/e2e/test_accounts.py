"""The accounts of real operators, through a handover, a crash and the end of their envelope."""

import csv
import time

import pytest

from controller.errors import UserError
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.commands import Commands
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
# One node is full, at 200 W and four GPUs of 300 W. The other is empty, at 100 W.
WATTS = {"vision": 1200 + 200 / 32, "genomics": 200 * 31 / 32, "(idle)": 100}


def _steady(key, value):
    times = time.time() - 3600, time.time() + 3600
    return {"forecast": [{"time": manifests.timestamp(at), key: value} for at in times]}


def _furnish(cluster):
    devices = [{"resource": GPU, "idleWatts": 10, "busyWatts": 300}]
    cluster.add(manifests.profile(driver=None, devices=devices))
    cluster.add(manifests.node("gpus", 32, extended={GPU: "4"}), manifests.node("empty"))
    cluster.add(manifests.namespace("ml", {"team": "vision"}))
    cluster.add(manifests.namespace("bio", {"team": "genomics"}))
    for name in ("ml", "bio"):
        eventually(lambda name=name: cluster.get("ServiceAccount", "default", name))
    cluster.add(manifests.pod("train", 1, namespace="ml", limits={GPU: "4"}, nodeName="gpus"))
    cluster.add(manifests.pod("align", 31, namespace="bio", nodeName="gpus"))
    grid = {"price": {"currency": "EUR", **_steady("perKWh", 0.25)}}
    grid["carbon"] = _steady("gramsPerKWh", 400)
    cluster.add(manifests.envelope(mode="Observe", timeZone="Asia/Kolkata", grid=grid))


def test_each_second_is_counted_once_and_billed_to_its_team(
    cluster, kubelets, start_operator, tmp_path
):
    _furnish(cluster)
    wattshed, began = Commands(cluster.kubeconfig), time.time()
    period = "--from", manifests.timestamp(began - 2 * 86_400)[:10], "--by", "label:team"
    with pytest.raises(UserError, match="has no accounts"):
        wattshed.run("report")

    def joules(operator):
        return operator.metric("wattshed_energy_joules_total")

    def stored_joules():
        return wattshed.json("report", *period)["total"]["energy_kwh"] * 3.6e6

    first, second = start_operator("--lease-seconds", "6"), start_operator("--lease-seconds", "6")
    eventually(lambda: first.metric("wattshed_month_peak_watts") >= 0)  # it has warmed up
    warm = joules(first)
    eventually(lambda: joules(first) > warm + 3000)
    counted = joules(first)
    first.stop()
    handed_over = stored_joules()
    assert handed_over >= counted
    peak = wattshed.json("report", *period)["envelopes"][0]["peak_watts"]
    assert cluster.get("PowerEnvelope", "site")["status"]["peak"]["watts"] == peak > 0

    # The second saves by itself, and is killed with some seconds unsaved.
    eventually(lambda: stored_joules() > handed_over)
    second.kill()
    third = start_operator("--lease-seconds", "6")
    eventually(lambda: joules(third) > 1500)
    before = stored_joules()
    cluster.delete("PowerEnvelope", "site")
    eventually(lambda: 'envelope="site"' not in third.get("/metrics"))
    third.stop()
    ended = time.time()
    wattshed.text("restore")

    report = wattshed.json("report", *period)
    seconds = sum(day["counted_seconds"] for day in report["days"])
    assert stored_joules() > before
    assert report["gap_seconds"] >= 5  # the Lease of the one that was killed
    assert seconds + report["gap_seconds"] <= ended - began
    assert report["envelopes"][0]["time_zone"] == "Asia/Kolkata"
    rows = csv.DictReader(wattshed.text("report", *period, "-o", "csv").splitlines())
    billed = {row["group"]: row for row in rows}
    assert list(billed) == list(WATTS)
    for team, watts in WATTS.items():
        kwh = watts * seconds / 3.6e6
        figures = [float(billed[team][key]) for key in ("energy_kwh", "cost", "carbon_kg")]
        assert figures == pytest.approx([kwh, kwh * 0.25, kwh * 0.4], rel=1e-3)

    page = tmp_path / "report.html"
    assert "vision" in wattshed.text("report", *period, "--html", page)
    assert "genomics" in page.read_text()
    assert "Traceback" not in first.log() + second.log() + third.log()

    metadata = {"name": "viewer", "namespace": "ml"}
    cluster.add({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    path = cluster.path("ServiceAccount", "viewer", "ml")
    token = cluster.request("POST", f"{path}/token", {"spec": {}})["status"]["token"]
    viewer = Commands(cluster.control_plane.kubeconfig_for("viewer", token))
    with pytest.raises(UserError, match=f"list ConfigMaps in namespace {OPERATOR_NAMESPACE}"):
        viewer.run("report")
