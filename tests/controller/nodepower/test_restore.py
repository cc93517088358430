"""Giving nodes back when their envelope goes, or with no operator at all."""

import base64
import gzip
import json
from functools import partial

import pytest

from controller.kube.client import ApiError
from controller.nodepower.restore import NodesLeft, restore_nodes
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.power import (
    as_operator,
    bind,
    budget,
    machine,
    most_booting_at_once,
    quick_profile,
    reaches,
)
from tests.support.waiting import eventually


async def restore_without(plural, api, secrets):
    """As if that kind's CRD had been deleted."""
    items = api.items
    api.items = lambda path: items(path.replace(plural, "deletedkinds"))
    return await restore_nodes(api, secrets)


async def restore_read_only(api, secrets):
    async def refuse(path, body):
        raise ApiError(403, "the user cannot patch nodes")

    api.patch = refuse
    return await restore_nodes(api, secrets)


def test_restore_brings_back_every_step_and_staggers_the_boots(cluster, kubelets, start_power):
    power = start_power(max_booting=2)
    off = ["off-1", "off-2", "off-3"]
    cluster.add(quick_profile(boot_seconds=1), manifests.node("theirs", unschedulable=True))
    cluster.add(*(manifests.node(name) for name in [*off, "draining", "mended", "spare"]))
    cluster.add(manifests.deployment("web"), budget("web", "web", maxUnavailable=0))
    bind(cluster, "web", "draining")
    power.power_off(*off, "draining", "mended")
    for name in [*off, "mended"]:
        reaches(cluster, name, "off")
    reaches(cluster, "draining", "draining")
    power.stop()
    cluster.annotate_node("mended", "wattshed.dev/maintenance", "true")

    assert as_operator(cluster, restore_nodes) == [
        "node draining is on and uncordoned",
        "node mended is annotated wattshed.dev/maintenance, so it was left alone",
        *(f"node {name} is on and uncordoned" for name in off),
    ]
    for name in [*off, "draining"]:
        node = cluster.node(name)
        assert kubelets.machines[name].state == "on"
        assert "unschedulable" not in node["spec"]
        assert not [key for key in node["metadata"].get("annotations", {}) if "wattshed" in key]
        assert "wattshed" not in str(node["metadata"]["labels"])
    assert machine(cluster, "theirs").cordoned
    assert kubelets.machines["mended"].state == "off"
    assert most_booting_at_once(kubelets) == 2


def remembered(cluster):
    copy = cluster.get("ConfigMap", "wattshed-profiles", OPERATOR_NAMESPACE)
    entries = json.loads(gzip.decompress(base64.b64decode(copy["binaryData"]["profiles.json.gz"])))
    return [node for entry in entries for node in entry["nodes"]]


def test_restore_names_the_nodes_it_cannot_wake_and_a_second_run_finishes(cluster, power, pdu):
    cluster.add(quick_profile(driver=pdu.driver), manifests.node("a"), manifests.node("b"))
    power.power_off("a", "b")
    for name in "ab":
        reaches(cluster, name, "off")
    eventually(lambda: remembered(cluster) == ["a", "b"])
    power.stop()
    pdu.faults["b"] = "deny"
    with pytest.raises(NodesLeft, match=r"node b is still off: .* answered 403") as left:
        as_operator(cluster, restore_nodes)
    assert left.value.done == ["node a is on and uncordoned"]

    cluster.delete("NodePowerProfile", "server")
    memory = cluster.get("ConfigMap", "wattshed-profiles", OPERATOR_NAMESPACE)
    cluster.delete("ConfigMap", "wattshed-profiles", OPERATOR_NAMESPACE)
    with pytest.raises(NodesLeft, match="node b is off and has no NodePowerProfile"):
        as_operator(cluster, restore_nodes)
    with pytest.raises(NodesLeft, match="node b is off and has no NodePowerProfile"):
        as_operator(cluster, partial(restore_without, "nodepowerprofiles"))
    with pytest.raises(NodesLeft, match=r"node b is still off: .*cannot patch"):
        as_operator(cluster, restore_read_only)

    del pdu.faults["b"]
    del memory["metadata"]["resourceVersion"]
    cluster.add(memory)
    assert as_operator(cluster, restore_nodes) == ["node b is on and uncordoned"]


def test_restore_names_a_node_whose_record_it_cannot_read(cluster):
    cluster.add(manifests.node("a", unschedulable=True))
    cluster.annotate_node("a", "wattshed.dev/power", '{"version": 2, "step": "off"}')
    with pytest.raises(NodesLeft, match=r"node a has a .* cannot read; power it on"):
        as_operator(cluster, restore_nodes)
    assert machine(cluster, "a").cordoned
