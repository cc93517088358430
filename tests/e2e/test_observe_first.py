"""The install page's path: no driver, no policy and no edits, and still a saving."""

import time

import pytest
import yaml

from tests.support import manifests
from tests.support.commands import Commands
from tests.support.waiting import eventually

UNEDITED = {"schedulerName": "default-scheduler"}
TEAM, SYSTEM = "123", "longhorn-system"  # YAML would read the first as a number


def test_observe_reports_what_drivers_and_a_policy_would_save_and_suggests_that_policy(
    cluster, kubelets, kube_scheduler, start_operator, tmp_path
):
    wattshed, operator = Commands(cluster.kubeconfig), start_operator()
    period = "--from", manifests.timestamp(time.time() - 86_400)[:10]
    cluster.add(manifests.profile(driver=None), *(manifests.node(f"n{i}") for i in range(4)))
    for name in (TEAM, SYSTEM):
        cluster.add(manifests.namespace(name))
        eventually(lambda name=name: cluster.get("ServiceAccount", "default", name))
    # With no metrics server here, phases stand in for measured CPU use.
    quiet = {"wattshed": {"phases": "[{duration: 24h, cpu: 100m}]"}, **UNEDITED}
    cluster.add(manifests.deployment("web", 3, replicas=2, namespace=TEAM, **quiet))
    cluster.add(manifests.deployment("disks", 1, namespace=SYSTEM, **quiet))
    eventually(lambda: [each["status"]["phase"] for each in cluster.list("Pod")] == ["Running"] * 3)
    sunrise, quick = time.time() + 7200, {"idleAfter": "1s", "maxDrainingPercent": 100}
    night = [(sunrise - 9000, 0), (sunrise, 900), (sunrise + 9000, 900)]
    cluster.add(manifests.envelope(points=night, mode="Observe", nodePower=quick))

    def observed():
        return cluster.get("PowerEnvelope", "site")["status"]["observation"]

    eventually(lambda: observed()["podsResized"] == 2)
    # One that has never run has no known run time, so this one declares it.
    cluster.add(manifests.job("align", namespace=TEAM, wattshed={"duration": "10m"}, **UNEDITED))
    expected = {"nodesOff": 3, "podsHeld": 1, "podsAssumed": 3, "nodesNeedingDrivers": 3}
    expected |= {"savedWatts": 3 * 95, "wattsNeedingDrivers": 3 * 95}
    eventually(lambda: expected.items() <= observed().items())
    shown = " ".join(wattshed.text("status").split())
    assert "Needs drivers 285 W of that, for 3 nodes whose profile has none" in shown
    assert "Needs a policy 3 pods of those" in shown
    assert [each["status"]["phase"] for each in cluster.list("Pod")] == ["Running"] * 4
    assert not any(node["spec"].get("unschedulable") for node in cluster.list("Node"))
    assert not [each for each in cluster.list("Event", TEAM) if each["reason"].startswith("Would")]
    operator.stop()

    report = wattshed.json("report", *period)
    saved = report["would_have_saved"]
    parts = [saved[lever]["energy_kwh"] for lever in ("power_off", "sizing", "shifting")]
    assert report["saved"] is None and min(parts[:2]) > 0 and parts[2] == pytest.approx(0)
    assert saved["total"]["energy_kwh"] == pytest.approx(sum(parts))
    assert saved["needs_drivers"]["energy_kwh"] == pytest.approx(sum(parts))
    assert sum(parts) < 285 * sum(day["counted_seconds"] for day in report["days"]) / 3.6e6
    shown = " ".join(wattshed.text("report", *period).split())
    assert "Of which needs drivers" in shown and "taken to be due 12h" in shown

    (suggested := tmp_path / "policy.yaml").write_text(
        wattshed.text("report", *period, "--suggest")
    )
    spec = yaml.safe_load(suggested.read_text())["spec"]
    assert spec["namespaceSelector"]["matchExpressions"][0]["values"] == [TEAM]
    assert spec["defaults"] == {"minCpuPercent": 25}  # the job has not had its turn yet
    cluster.kubectl("apply", "--validate=strict", "--filename", suggested)
    again = start_operator()
    eventually(lambda: cluster.get("WorkloadPolicy", "suggested")["status"]["pods"] == 3)
    eventually(lambda: observed()["podsResized"] >= 2 and not observed()["podsAssumed"])
    assert "Traceback" not in operator.log() + again.log()
