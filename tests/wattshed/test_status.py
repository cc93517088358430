import json
import time

import pytest

from controller.errors import UserError
from simulator.local.processes import LOOPBACK, free_ports
from tests.support import manifests
from tests.support.commands import Commands
from tests.support.waiting import eventually


@pytest.fixture
def wattshed(cluster):
    return Commands(cluster.kubeconfig)


def failures(commands, *words):
    done = commands.run("status", "--check", "-o", "json", *words)
    checks = json.loads(done.stdout)["checks"]
    failed = {each["subject"]: each["message"] for each in checks if each["result"] == "failed"}
    assert done.exit_code == bool(failed)
    return failed


def test_an_empty_cluster_says_what_is_missing(wattshed):
    text = wattshed.text("status")
    for phrase in ("No operator has a Lease", "No PowerEnvelope", "No NodePowerProfile"):
        assert phrase in text
    with pytest.raises(UserError, match="no PowerEnvelope named 'site'; the cluster has none"):
        wattshed.run("status", "site")


def test_a_sound_setup_passes_before_the_first_start_and_is_left_untouched(cluster, wattshed):
    now = time.time()
    cluster.add(manifests.node("a"), manifests.profile())
    cluster.add(manifests.envelope(points=[(now, 1), (now + 3600, 2)]))

    text = wattshed.text("status", "--check")

    assert "serviceaccount/wattshed  has all" in text and "Simulated: power is on" in text
    assert "checks passed" in text
    assert not [key for key in cluster.node("a")["metadata"]["annotations"] if "wattshed" in key]
    in_its_pod = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    assert failures(Commands(in_its_pod)) == {}
    assert "No operator has reported on it yet" in wattshed.text("status")


def test_every_fault_is_named_in_one_run(cluster, wattshed):
    (port,) = free_ports(1)
    nobody, now = f"http://{LOOPBACK}:{port}", time.time()
    source = {
        "name": "roof",
        "solcast": {"site": "x"},
        "secretRef": {"name": "gone"},
        "url": nobody,
    }
    cluster.add(
        manifests.node("a", labels={"site": "a"}),
        manifests.profile(driver={"type": "Webhook", "url": nobody}),
        manifests.envelope(
            nodeSelector={"matchLabels": {"site": "a"}},
            renewable={
                "forecast": manifests.forecast([(now - 900, 1), (now - 600, 2)]),
                "sources": [source],
            },
            telemetry={"prometheus": {"url": nobody, "renewableWatts": {"query": "pv_watts"}}},
        ),
        manifests.envelope("typo", nodeSelector={"matchLabels": {"site": "b"}}),
    )

    failed = failures(wattshed)

    assert failed.keys() == {
        "node/a",
        "nodes",
        "renewable.forecast",
        "source roof",
        "telemetry renewableWatts",
    }
    assert "Secret wattshed-system/gone" in failed["source roof"]
    assert failed["renewable.forecast"].startswith("expired at")
    assert failures(wattshed, "typo") == {"nodes": "no node belongs to it"}


def test_a_missing_permission_is_named_with_what_it_costs(cluster, wattshed):
    rules = cluster.get("ClusterRole", "wattshed")["rules"]
    fewer = [
        rule
        | {"resources": [each for each in rule["resources"] if each != "pods/eviction"] or ["x"]}
        for rule in rules
    ]
    lacking = "cannot drain and switch nodes, as it may not create pods/eviction"
    cluster.patch("ClusterRole", "wattshed", {"rules": fewer})
    try:
        eventually(lambda: failures(wattshed) == {"serviceaccount/wattshed": lacking})
    finally:
        cluster.patch("ClusterRole", "wattshed", {"rules": rules})
    eventually(lambda: not failures(wattshed))
