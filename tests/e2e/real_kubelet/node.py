"""A node made of containerd, runc and the real kubelet. Only for use inside isolate.sh."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.support.waiting import eventually

NAME = "real"
IMAGE = "localhost/busybox:test"
SOCKET = "/run/containerd/containerd.sock"
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
  containerd.snapshotter = "native"
  cni.conf_dir = "/run/cni"
"""
# Never called, since every pod uses the node's network; but a node needs one to be Ready.
NETWORK = {"cniVersion": "0.4.0", "name": "unused", "plugins": [{"type": "loopback"}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "cgroupDriver": "cgroupfs",
    "enableServer": False,
    "evictionHard": {"memory.available": "1Mi"},
    "failCgroupV1": False,
    "failSwapOn": False,
    "healthzPort": 0,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/plugins",
}


def start_node(cluster, processes):
    assert "NODE_IP" in os.environ and os.getppid() == 1, "run this through isolate.sh"
    folder = processes.folder
    Path("/run/cni").mkdir()
    Path("/run/cni/unused.conflist").write_text(json.dumps(NETWORK))
    (folder / "containerd.toml").write_text(CONTAINERD)
    (folder / "kubelet.json").write_text(json.dumps(KUBELET))

    runtime = processes.start("containerd", ["containerd", "--config", folder / "containerd.toml"])
    runtime.wait_until(Path(SOCKET).exists)
    archive = _build_image(folder)
    _run("ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native", archive)

    command = [
        cluster.control_plane.binaries.path("kubelet"),
        f"--config={folder / 'kubelet.json'}",
        f"--kubeconfig={cluster.kubeconfig}",
        f"--hostname-override={NAME}",
        f"--node-ip={os.environ['NODE_IP']}",
    ]
    processes.start("kubelet", command)
    eventually(lambda: cluster.is_ready(NAME))


def measure_cores(pod, seconds=2.0):
    """The CPU that the kernel charges to a Burstable pod over the next seconds."""
    cgroup = f"*cpuacct*/kubepods/burstable/pod{pod['metadata']['uid']}/cpuacct.usage"
    usage = next(Path("/sys/fs/cgroup").glob(cgroup))
    before, began = int(usage.read_text()), time.monotonic_ns()
    time.sleep(seconds)
    return (int(usage.read_text()) - before) / (time.monotonic_ns() - began)


def _build_image(folder):
    def buildah(*arguments):
        return _run("buildah", "--storage-driver=vfs", *arguments)

    container = buildah("from", "scratch")
    buildah("copy", container, shutil.which("busybox"), "/busybox")
    buildah("config", "--entrypoint", '["/busybox", "sleep", "86400"]', container)
    buildah("commit", container, f"docker-archive:{folder / 'image.tar'}:{IMAGE}")
    return folder / "image.tar"


def _run(*command):
    return subprocess.check_output(command, text=True).strip()
