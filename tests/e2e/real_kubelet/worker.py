"""A virtual machine with its own kernel, systemd, containerd and kubelet, behind an IPMI BMC."""

import json
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

from simulator.local.credentials import write_kubeconfig
from tests.e2e.real_kubelet import builds, node
from tests.support.bmcs import IpmiSim

NAME = "worker"
IP = "192.0.2.2"
KERNEL_ARGUMENTS = (
    "root=/dev/vda rw rootfstype=ext4 console=ttyS0 quiet systemd.journald.forward_to_console=1"
    " net.ifnames=0 mitigations=off no_timer_check cryptomgr.notests"
)
KUBELET = {
    "cgroupDriver": "systemd",
    # Graceful node shutdown: the kubelet holds the power button's effect until its pods have ended.
    # It does not wait out this limit, which leaves room for slow emulation.
    "shutdownGracePeriod": "10m",
    "shutdownGracePeriodCriticalPods": "10s",
}
KUBELET_UNIT = f"""
[Unit]
Requires=containerd.service
After=containerd.service systemd-logind.service sys-subsystem-net-devices-eth0.device
Wants=sys-subsystem-net-devices-eth0.device
[Service]
ExecStartPre=sh -e /etc/kubernetes/prepare
ExecStart=kubelet --config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubeconfig \
  --node-ip={IP} --housekeeping-interval=1m
TimeoutStartSec=infinity
"""
PREPARE = f"""
ip link add rack address 02:00:00:00:00:02 up type bridge
ip link set eth0 master rack up
ip address add {IP}/24 dev rack
ip route add default via {node.HEAD_IP}
[ ! -e /busybox.tar ] || {{ {shlex.join(node.IMPORT_IMAGE)} /busybox.tar && rm /busybox.tar; }}
"""
# Each would only lengthen an emulated boot.
MASKED_UNITS = ("getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service")

# ipmi_sim runs this for each chassis command. qemu removes its pid file when the guest powers off.
CHASSIS = """#!/bin/sh
cd "$(dirname "$0")" || exit 1
case "$*" in
"get power") if [ -e qemu.pid ]; then echo power:1; else echo power:0; fi ;;
"set power 1") echo "power 1" >>orders; [ -e qemu.pid ] || {qemu} >>qemu.log 2>&1 ;;
"set power 0") echo "power 0" >>orders; [ ! -e qemu.pid ] || kill "$(cat qemu.pid)" ;;
"set shutdown"*) echo shutdown >>orders; [ ! -e qemu.pid ] || echo system_powerdown >monitor.in ;;
esac
"""


class Worker:
    """It is off until `press_power_button`, or until its BMC is told otherwise."""

    def __init__(self, control_plane, console):
        self.console = console
        self._folder = control_plane.folder / NAME
        self._folder.mkdir()
        self._make_disk(control_plane)
        _run("mkfifo", self._folder / "monitor.in", self._folder / "monitor.out")
        _run("ip", "tuntap", "add", NAME, "mode", "tap")
        _run("ip", "link", "set", NAME, "master", "rack", "up")
        system = str(uuid.uuid4())
        chassis = CHASSIS.format(qemu=shlex.join(self._qemu(system)))
        self.bmc = IpmiSim(
            control_plane.processes, self._folder, system, host=node.HEAD_IP, chassis=chassis
        )

    def is_powered(self):
        return (self._folder / "qemu.pid").exists()

    def press_power_button(self):
        _run(self._folder / "chassis", "set", "power", "1")
        assert self.is_powered(), (self._folder / "qemu.log").read_text()

    def clean_shutdowns(self):
        """How often its kernel has reached the end of a shutdown."""
        return self.console.read_text(errors="replace").count("reboot: Power down")

    def _qemu(self, system):
        folder = self._folder
        return [
            *("qemu-system-x86_64", "-accel", "kvm", "-accel", "tcg", "-smp", "1", "-m", "1024"),
            *("-nodefaults", "-display", "none", "-uuid", system),
            *("-kernel", f"{folder}/vmlinuz", "-initrd", f"{folder}/initrd"),
            *("-append", KERNEL_ARGUMENTS),
            *("-drive", f"file={folder}/disk,format=raw,if=virtio"),
            *("-netdev", f"tap,id=rack,ifname={NAME},script=no,downscript=no"),
            *("-device", "virtio-net-pci,netdev=rack,romfile=", "-device", "virtio-rng-pci"),
            *("-chardev", f"file,id=console,path={self.console},append=on"),
            *("-serial", "chardev:console", "-monitor", f"pipe:{folder}/monitor"),
            *("-daemonize", "-pidfile", f"{folder}/qemu.pid"),
        ]

    def _make_disk(self, control_plane):
        root = self._folder / "root"
        root.mkdir()
        _run("tar", "--extract", f"--file={builds.worker_root()}", f"--directory={root}")
        _configure(root, control_plane)
        shutil.copy(next(root.glob("boot/vmlinuz-*")), self._folder / "vmlinuz")
        shutil.copy(root / "boot/initrd", self._folder)
        _run("mke2fs", "-q", "-t", "ext4", "-d", root, self._folder / "disk", "2G")
        shutil.rmtree(root)


def _configure(root, control_plane):
    files = {
        "etc/hostname": NAME,
        "etc/machine-id": uuid.uuid4().hex,
        "etc/containerd/config.toml": node.containerd_settings(systemd=True),
        "etc/kubernetes/ca.crt": control_plane.certificate.read_text(),
        "etc/kubernetes/kubelet.json": json.dumps(node.KUBELET | KUBELET),
        "etc/kubernetes/prepare": PREPARE,
        "etc/systemd/system/kubelet.service": KUBELET_UNIT,
        "etc/systemd/system/multi-user.target.d/kubelet.conf": "[Unit]\nWants=kubelet.service",
        "etc/systemd/system.conf.d/slow.conf": "[Manager]\nDefaultTimeoutStartSec=15min",
        "var/lib/cni/net.d/rack.conflist": node.pod_network(150, 199),
    }
    node.write_files(root, files)
    for unit in MASKED_UNITS:
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    authority = Path("/etc/kubernetes/ca.crt")
    kubeconfig = root / "etc/kubernetes/kubeconfig"
    write_kubeconfig(kubeconfig, control_plane.server, authority, control_plane.token)
    shutil.copy(control_plane.binaries.path("kubelet"), root / "usr/local/bin")
    shutil.copy(builds.BUSYBOX_ARCHIVE, root / "busybox.tar")


def _run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
