"""The real protocols, from the profile and the Secret down to an emulated machine."""

import subprocess
from pathlib import Path
from uuid import UUID

import pytest
import yaml

from controller.nodepower.check import check_drivers
from simulator.local.kubelets.statuses import system_uuid
from tests.support import manifests
from tests.support.bmcs import (
    PASSWORD,
    SIMULATED_POWER,
    USERNAME,
    IpmiSim,
    SushyEmulator,
    address_of,
    udp_listener,
)
from tests.support.cluster import OPERATOR_NAMESPACE, ROOT
from tests.support.power import as_operator, causes, quick_profile, reaches, secret
from tests.support.waiting import eventually


def bmc_driver(kind, addresses, **more):
    return {"type": kind, "secretRef": {"name": "bmc"}, "addresses": addresses, **more}


def checked(cluster):
    return {each.source: (each.ok, each.message) for each in as_operator(cluster, check_drivers)}


def only(node):
    return {"matchLabels": {"kubernetes.io/hostname": node}}


def test_redfish_switches_the_right_system_over_verified_tls(cluster, power, processes, tmp_path):
    other_byte_order = str(UUID(bytes=UUID(system_uuid("a")).bytes_le))
    bmc = SushyEmulator(processes, tmp_path, [other_byte_order, system_uuid("busy")])
    addresses = {
        "a": bmc.address(other_byte_order),
        "swapped": bmc.address(system_uuid("busy")),
        "vague": bmc.url,
        "locked": bmc.address("1"),
    }
    no_ca = bmc_driver("Redfish", {"untrusted": bmc.address("2")})
    cluster.add(
        secret("bmc", username=USERNAME, password=PASSWORD, **{"locked.password": "wrong"}),
        quick_profile(driver=bmc_driver("Redfish", addresses, ca=bmc.ca)),
        quick_profile("no-ca", driver=no_ca, nodeSelector=only("untrusted")),
        *(manifests.node(name) for name in [*addresses, "untrusted"]),
    )
    power.catch_up()
    found = checked(cluster)
    assert found["node/a"] == (True, "Redfish: power is on; the system UUID matches")
    assert "POST" not in bmc.child.log()
    problems = {
        "swapped": f"leads to system {system_uuid('busy')}",
        "vague": "manages 2 systems",
        "locked": "answered 401",
        "untrusted": "is not trusted",
    }
    power.power_off("a", *problems)
    for name, problem in problems.items():
        ok, message = found[f"node/{name}"]
        assert not ok and problem in message
        assert problem in reaches(cluster, name, "on", "DrainBlocked").record.reason

    reaches(cluster, "a", "off")
    cluster.annotate_node("a", SIMULATED_POWER, "off")  # the emulator has no machine behind it
    eventually(lambda: not cluster.is_ready("a"))
    assert checked(cluster)["node/a"] == (True, "Redfish: power is off; the system UUID matches")
    power.power_on("a")
    eventually(lambda: bmc.child.log().count("POST") == 2)
    eventually(lambda: "power is on" in checked(cluster)["node/a"][1])
    cluster.annotate_node("a", SIMULATED_POWER, "on")
    assert not reaches(cluster, "a", "on").cordoned
    posts = [line for line in bmc.child.log().splitlines() if "POST" in line]
    assert all(other_byte_order in line for line in posts)
    assert PASSWORD not in str(
        [cluster.list(kind) for kind in ("Event", "Node", "NodePowerProfile")]
    )


def test_ipmi_shuts_down_softly_and_cuts_the_power_only_where_allowed(
    cluster, power, processes, tmp_path
):
    bmcs = {
        name: IpmiSim(processes, tmp_path / name, system_uuid(owner), deaf=name != "a")
        for name, owner in {"a": "a", "deaf": "deaf", "forced": "forced", "swapped": "x"}.items()
    }
    addresses = {name: bmc.address for name, bmc in bmcs.items()}
    forcing = bmc_driver("IPMI", {"forced": addresses.pop("forced")}, forceOff=True)
    hurried = {"shutdown": "1s"}
    cluster.add(
        secret("bmc", username=USERNAME, password=PASSWORD),
        quick_profile(driver=bmc_driver("IPMI", addresses), timeouts=hurried),
        quick_profile("forcing", driver=forcing, timeouts=hurried, nodeSelector=only("forced")),
        *(manifests.node(name) for name in bmcs),
    )
    power.power_off(*bmcs)
    assert "leads to system" in reaches(cluster, "swapped", "on", "DrainBlocked").record.reason
    reaches(cluster, "deaf", "on", "ShutdownFailed")
    reaches(cluster, "forced", "off")
    eventually(lambda: "ForcingOff" in causes(cluster, "forced"))
    reaches(cluster, "a", "off")
    power.power_on("a")
    eventually(lambda: "power 1" in bmcs["a"].orders())
    assert {name: bmc.orders() for name, bmc in bmcs.items()} == {
        "a": ["shutdown", "power 1"],
        "deaf": ["shutdown"],
        "forced": ["shutdown", "power 0"],
        "swapped": [],
    }


def test_a_missing_secret_or_key_is_named(cluster, power):
    with udp_listener() as unused:
        driver = bmc_driver("IPMI", {"a": address_of(unused)})
        cluster.add(quick_profile(driver=driver), manifests.node("a"))
        assert f"cannot read Secret {OPERATOR_NAMESPACE}/bmc" in checked(cluster)["node/a"][1]
        cluster.add(secret("bmc", username=USERNAME))
        power.power_off("a")
        assert "has no key 'password'" in reaches(cluster, "a", "on", "DrainBlocked").record.reason


def output_of(container, boot_id):
    """What a kubelet would run, for a command that only echoes."""
    command = [word.replace("$$", "$") for word in container["command"]]
    assert command[-2:] == ["echo", "going down"]
    env = {"PATH": "/usr/bin:/bin", "BOOT_ID": boot_id}
    return subprocess.run(command, env=env, capture_output=True, text=True).stdout


def test_wake_on_lan_shuts_down_by_a_pod_and_wakes_by_a_magic_packet(cluster, power):
    with udp_listener() as listener:
        driver = {
            "type": "WakeOnLAN",
            "addresses": {"a": "52-54-00-12-34-56"},
            "broadcast": address_of(listener),
            "shutdownPod": {"image": "busybox", "command": ["echo", "going down"]},
        }
        cluster.add(quick_profile(driver=driver), manifests.node("a"))
        power.power_off("a")
        blocked = reaches(cluster, "a", "on", "DrainBlocked")
        assert "cannot create the shutdown pod" in blocked.record.reason

        cluster.add(*yaml.safe_load_all((ROOT / "deploy/wake-on-lan/shutdown.yaml").read_text()))
        eventually(lambda: checked(cluster)["node/a"][0])
        assert cluster.list("Pod") == []
        power.power_off("a")
        (pod,) = eventually(lambda: cluster.list("Pod", "wattshed-shutdown"))
        container = pod["spec"]["containers"][0]
        assert (pod["spec"]["nodeName"], pod["spec"]["restartPolicy"]) == ("a", "Never")
        assert container["env"] == [{"name": "BOOT_ID", "value": blocked.boot_id}]
        cluster.annotate_node("a", SIMULATED_POWER, "off")
        reaches(cluster, "a", "off")
        assert cluster.list("Pod") == []

        power.power_on("a")
        assert listener.recv(1024) == b"\xff" * 6 + bytes.fromhex("525400123456") * 16
        cluster.annotate_node("a", SIMULATED_POWER, "on")
        assert not reaches(cluster, "a", "on").cordoned

    this_boot = Path("/proc/sys/kernel/random/boot_id")
    if not this_boot.exists():
        pytest.skip("the shutdown pod's guard needs Linux")
    assert output_of(container, this_boot.read_text().strip()) == "going down\n"
    assert output_of(container, "an earlier boot") == ""
