import pytest

from controller.api.profile import NodePowerProfileSpec
from controller.nodepower.assignment import Assignments
from controller.nodepower.machine import read_machine
from policies.model.node import DevicePower


def spec(labels=None, **fields):
    raw = {"watts": [100, 200], "driver": {"type": "Simulated"}, **fields}
    return NodePowerProfileSpec.model_validate(
        raw | {"nodeSelector": {"matchLabels": labels or {}}}
    )


def test_the_closest_selector_wins_and_a_tie_keeps_the_node_on():
    assignments = Assignments({"all": spec(), "gpu": spec({"gpu": "y"}), "old": spec({"old": "y"})})
    labels = {"plain": {}, "gpu": {"gpu": "y"}, "both": {"gpu": "y", "old": "y"}}
    found = {node: assignments.of(node, labels[node]) for node in labels}
    assert {node: (each.name, each.stays_on) for node, each in found.items()} == {
        "plain": ("all", None),
        "gpu": ("gpu", None),
        "both": ("gpu", "is selected by both NodePowerProfiles gpu and old"),
    }
    machines = [read_machine({"metadata": {"name": n, "labels": labels[n]}}) for n in labels]
    overlapping = {
        name: each.conditions[2].status for name, each in assignments.report(machines).items()
    }
    assert overlapping == {"all": "False", "gpu": "True", "old": "True"}


@pytest.mark.parametrize(
    ("kind", "first", "second", "same"),
    [
        ("Redfish", "https://bmc.invalid", "https://BMC.invalid:443/redfish/v1/", True),
        (
            "Redfish",
            "https://c.invalid/redfish/v1/Systems/1",
            "https://c.invalid/redfish/v1/Systems/2",
            False,
        ),
        ("IPMI", "bmc.invalid", "bmc.invalid:623", True),
        ("IPMI", "[::1]:623", "[::1]:624", False),
        ("WakeOnLAN", "52:54:00:AB:00:01", "52-54-00-ab-00-01", True),
    ],
)
def test_an_address_used_twice_is_found_across_profiles_and_spellings(kind, first, second, same):
    extra = {"secretRef": {"name": "s"}, "broadcast": "lan.invalid", "shutdownPod": {"image": "i"}}
    specs = {
        node: spec({"is": node}, driver={"type": kind, "addresses": {node: address}, **extra})
        for node, address in (("a", first), ("b", second))
    }
    expected = "has the same power address as b" if same else None
    assert Assignments(specs).of("a", {"is": "a"}).stays_on == expected


@pytest.mark.parametrize(
    "address", ["https://root:hunter2@bmc.invalid", "https://bmc.invalid:99999", "https://[", ""]
)
def test_a_bad_address_keeps_only_its_own_node_on_and_is_not_repeated(address):
    addresses = {"a": address, "b": "https://b.invalid"}
    driver = {"type": "Redfish", "secretRef": {"name": "s"}, "addresses": addresses}
    assignments = Assignments({"p": spec(driver=driver)})
    assert assignments.of("a", {}).stays_on == (
        "has an address that is not of the form https://bmc-1.example in NodePowerProfile p"
    )
    assert assignments.of("b", {}).stays_on is None


def test_a_profile_gives_the_power_model_and_timeouts_that_follow_its_times():
    gpu = {"resource": "nvidia.com/gpu", "idleWatts": 50, "busyWatts": 300}
    given = spec(boot={"seconds": 100}, devices=[gpu])
    profile = given.power_profile()
    assert (profile.boot_seconds, profile.boot_watts) == (100, 100)
    assert profile.devices == (DevicePower("nvidia.com/gpu", 50, 300),)
    assert (given.boot_timeout, given.shutdown_timeout) == (330, 900)
