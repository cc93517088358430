"""The Metal3 driver on the real API server. The test plays the Bare Metal Operator."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from controller.drivers.metal3 import HOSTS
from controller.nodepower.check import check_drivers
from controller.nodepower.restore import restore_nodes
from tests.support import manifests
from tests.support.bmcs import SIMULATED_POWER
from tests.support.cluster import OPERATOR_NAMESPACE, ROOT
from tests.support.power import as_operator, quick_profile, reaches
from tests.support.waiting import eventually
from wattshed.inspection.status.permissions import check_permissions

CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: baremetalhosts.metal3.io}
spec:
  group: metal3.io
  scope: Namespaced
  names: {kind: BareMetalHost, plural: baremetalhosts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""
RBAC = ROOT / "deploy/metal3/rbac.yaml"
PROVISIONED = {"poweredOn": True, "provisioning": {"state": "provisioned"}, "errorCount": 0}


@pytest.fixture
def hosts(cluster, tmp_path):
    (tmp_path / "crd.yaml").write_text(CRD)
    cluster.kubectl("apply", "-f", tmp_path / "crd.yaml")
    cluster.kubectl("wait", "--for=condition=Established", "-f", tmp_path / "crd.yaml")
    yield Hosts(cluster)
    cluster.kubectl("delete", "--ignore-not-found", "-f", tmp_path / "crd.yaml", "-f", RBAC)


class Hosts:
    def __init__(self, cluster):
        self._cluster = cluster

    def add(self, name, provider_id="metal3://default/{name}/machine", **changes):
        host = {"apiVersion": HOSTS.api_version, "kind": HOSTS.kind, "status": PROVISIONED}
        host |= {"metadata": {"name": name}, "spec": {"online": True}}
        host |= {part: host[part] | fields for part, fields in changes.items()}
        uid = self._cluster.request("POST", HOSTS.path("default/"), host)["metadata"]["uid"]
        node = manifests.node(name)
        node.setdefault("spec", {})["providerID"] = provider_id.format(name=name, uid=uid)
        self._cluster.add(node)

    def online(self, name):
        return self._cluster.request("GET", HOSTS.path(f"default/{name}"))["spec"]["online"]

    def obey(self, name, online):
        eventually(lambda: self.online(name) is online)
        patch = yaml.safe_dump({"status": {"poweredOn": online}})
        self._cluster.kubectl("patch", "baremetalhost", name, "--type=merge", "--patch", patch)
        self._cluster.annotate_node(name, SIMULATED_POWER, "on" if online else "off")


def profile(*names, **more):
    addresses = {name: f"default/{name}" for name in names}
    return quick_profile(driver={"type": "Metal3", "addresses": addresses}, **more)


def checked(cluster):
    return {each.source: each.message for each in as_operator(cluster, check_drivers)}


def permitted(cluster):
    found = as_operator(cluster, lambda api, _: check_permissions(api, OPERATOR_NAMESPACE))
    return all(each.ok for each in found)


def test_a_host_is_switched_by_spec_online_and_restored_without_an_operator(cluster, hosts, power):
    hosts.add("a")
    hosts.add("b", "baremetalhost:///elsewhere/renamed/{uid}")
    cluster.add(profile("a", "b"))
    assert "is forbidden" in checked(cluster)["node/a"]
    assert not permitted(cluster)
    cluster.kubectl("apply", "-f", RBAC)
    eventually(lambda: permitted(cluster))
    assert set(checked(cluster).values()) == {"Metal3: power is on; the provider ID matches"}
    assert hosts.online("a")

    power.power_off("a", "b")
    for name in "ab":
        hosts.obey(name, False)
        reaches(cluster, name, "off")
        assert not hosts.online(name)
    power.power_on("a")
    hosts.obey("a", True)
    assert not reaches(cluster, "a", "on").cordoned

    power.stop()
    with ThreadPoolExecutor() as pool:
        restoring = pool.submit(as_operator, cluster, restore_nodes)
        hosts.obey("b", True)
        assert restoring.result() == ["node b is on and uncordoned"]


def test_no_host_is_left_to_go_off_unless_metal3_would_do_it_gracefully_and_now(
    cluster, hosts, power
):
    cluster.kubectl("apply", "-f", RBAC)
    hosts.add("ignored")
    hosts.add("swapped", "metal3://default/swapped-2/machine")
    hosts.add("paused", metadata={"annotations": {"baremetalhost.metal3.io/paused": ""}})
    hosts.add("failing", status={"errorCount": 1, "errorType": "power management error"})
    hosts.add("spare", status={"provisioning": {"state": "available"}})
    problems = {
        "swapped": "names BareMetalHost default/swapped; check the address",
        "paused": "is annotated baremetalhost.metal3.io/paused",
        "failing": "reports a power management error",
        "spare": "is not provisioned, but available",
    }
    cluster.add(profile("ignored", *problems, timeouts={"shutdown": "1s"}))
    eventually(lambda: permitted(cluster))
    power.power_off("ignored", *problems)
    for name, problem in problems.items():
        assert problem in reaches(cluster, name, "on", "DrainBlocked").record.reason
    assert "has not shut down" in reaches(cluster, "ignored", "on", "ShutdownFailed").record.reason
    assert all(map(hosts.online, ["ignored", *problems]))
