"""Nodes made of containerd, runc and the real kubelet: their settings, and the one on this machine.

Nodes and pods share one Ethernet segment, the bridge that isolate.sh makes, so nothing is routed.
"""

import json
import os
import subprocess
import time
from pathlib import Path

from tests.e2e.real_kubelet import builds

HEAD = "head"
HEAD_IP = "192.0.2.1"
# The address of the Service `kubernetes`. Listening on it saves running kube-proxy.
API_SERVER = ("10.96.0.1", 443)
CNI_PLUGINS = "/usr/lib/cni"
SOCKET = "/run/containerd/containerd.sock"
IMPORT_IMAGE = ("ctr", "--namespace=k8s.io", "images", "import")

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "clusterDNS": ["10.96.0.10"],  # nothing asks it, but each pod gets a warning without one
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "enableServer": False,
    "evictionHard": {"memory.available": "1Mi"},
    "healthzPort": 0,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/plugins",
}
# What keeps a kubelet that shares this machine's kernel from changing it.
GUEST_OF_THIS_KERNEL = {
    "cgroupDriver": "cgroupfs",
    "failCgroupV1": False,
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
}


def containerd_settings(*, systemd):
    return f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{builds.BUSYBOX_IMAGE}"
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
  cni = {{bin_dir = "{CNI_PLUGINS}", conf_dir = "/var/lib/cni/net.d"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options.SystemdCgroup = {json.dumps(systemd)}
"""


def pod_network(first, last):
    """CNI settings that give pods the addresses from 192.0.2.`first` to `last`."""
    addresses = {"rangeStart": f"192.0.2.{first}", "rangeEnd": f"192.0.2.{last}"}
    ipam = {
        "type": "host-local",
        "ranges": [[{"subnet": "192.0.2.0/24", "gateway": HEAD_IP, **addresses}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    plugin = {"type": "bridge", "bridge": "rack", "ipam": ipam}
    return json.dumps({"cniVersion": "0.4.0", "name": "rack", "plugins": [plugin]})


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def start_head(control_plane):
    assert "WATTSHED_ISOLATED" in os.environ and os.getppid() == 1, "run this through isolate.sh"
    processes, folder = control_plane.processes, Path("/var/lib")
    files = {
        "cni/net.d/rack.conflist": pod_network(100, 149),
        "containerd.toml": containerd_settings(systemd=False),
        "kubelet.json": json.dumps(KUBELET | GUEST_OF_THIS_KERNEL),
    }
    write_files(folder, files)

    runtime = processes.start("containerd", ["containerd", "--config", folder / "containerd.toml"])
    runtime.wait_until(Path(SOCKET).exists)
    for archive in (builds.BUSYBOX_ARCHIVE, builds.OPERATOR_ARCHIVE):
        subprocess.run([*IMPORT_IMAGE, archive], check=True, stdout=subprocess.DEVNULL)

    command = [
        control_plane.binaries.path("kubelet"),
        f"--config={folder / 'kubelet.json'}",
        f"--kubeconfig={control_plane.kubeconfig}",
        f"--hostname-override={HEAD}",
        f"--node-ip={HEAD_IP}",
    ]
    processes.start("kubelet", command)


def container_cgroup(pod, controller):
    """The cgroup of a Burstable pod's first container on the head."""
    container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    pattern = f"*{controller}*/kubepods/burstable/pod{pod['metadata']['uid']}/{container}"
    (cgroup,) = Path("/sys/fs/cgroup").glob(pattern)
    return cgroup


def measure_cores(pod, seconds=2.0):
    """The CPU that the kernel charges to that container over the next seconds."""
    usage = container_cgroup(pod, "cpuacct") / "cpuacct.usage"
    before, began = int(usage.read_text()), time.monotonic_ns()
    time.sleep(seconds)
    return (int(usage.read_text()) - before) / (time.monotonic_ns() - began)
