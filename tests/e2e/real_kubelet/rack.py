"""What the scenes play on: the cluster, its nodes, Prometheus, and an admin's commands."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.e2e.real_kubelet.narrator import Narrator
from tests.support.cluster import OPERATOR_NAMESPACE, ROOT, Cluster, condition
from tests.support.prometheus import Prometheus
from tests.support.waiting import eventually

OPERATOR_LABEL = "app.kubernetes.io/name=wattshed"
PATIENCE_SECONDS = 240


class Rack:
    def __init__(self, control_plane, out):
        self.control_plane, self.out = control_plane, out
        self.cluster = Cluster(control_plane.kubeconfig, control_plane)
        self.narrator = Narrator(control_plane)
        self.say = self.narrator.say
        self.prometheus = self.worker = None
        self.boot_seconds = 0  # the worker's, once it has been measured
        self._operator_logs = {}
        out.mkdir(parents=True, exist_ok=True)
        for old in out.glob("*.log"):
            old.unlink()

    def wait(self, check):
        """Like `eventually`, but it gives up as soon as the operator has crashed."""

        @functools.wraps(check)  # so that a failure quotes the check
        def unless_crashed():
            for _, pod in self.narrator.versions("Pod", "wattshed-"):
                if any(each["restartCount"] for each in pod["status"].get("containerStatuses", ())):
                    raise RuntimeError(f"{pod['metadata']['name']} was restarted; see its log")
            return check()

        return eventually(unless_crashed, self.patience_seconds(), interval=1)

    def patience_seconds(self):
        """A machine on which the worker boots slowly is slow at all else too."""
        return PATIENCE_SECONDS + 3 * self.boot_seconds

    def helm(self, *arguments):
        helm = self.control_plane.binaries.path("helm")
        self._run("helm", [helm], [*arguments, f"--namespace={OPERATOR_NAMESPACE}"])

    def wattshed(self, *arguments, check=True):
        output = self._run("wattshed", [sys.executable, "-m", "wattshed"], arguments, check)
        for line in filter(None, output.splitlines()):
            self.say(f"  {line}")

    def start_prometheus(self):
        """It finds the replicas through their Service, as the ServiceMonitor has it do."""
        control_plane = self.control_plane
        discovery = {
            "role": "endpoints",
            "kubeconfig_file": str(control_plane.kubeconfig),
            "namespaces": {"names": [OPERATOR_NAMESPACE]},
        }
        rules = yaml.safe_load((ROOT / "deploy/monitoring/prometheusrule.yaml").read_text())
        (control_plane.folder / "rules.yaml").write_text(yaml.safe_dump(rules["spec"]))
        config = {
            "global": {"scrape_interval": "5s", "evaluation_interval": "5s"},
            "scrape_configs": [{"job_name": "wattshed", "kubernetes_sd_configs": [discovery]}],
            "rule_files": ["rules.yaml"],
        }
        self.prometheus = Prometheus(control_plane.processes, config=config)

    def operator_pods(self):
        """Those that are Ready and not being deleted."""
        self._hold_operator_logs()
        return [
            pod
            for pod in self.cluster.list("Pod", OPERATOR_NAMESPACE, OPERATOR_LABEL)
            if "deletionTimestamp" not in pod["metadata"]
            and condition(pod, "Ready")["status"] == "True"
        ]

    def leader(self):
        """The name of the pod that holds the Lease."""
        lease = self.cluster.get("Lease", "wattshed", OPERATOR_NAMESPACE)
        return lease["spec"]["holderIdentity"].rpartition("_")[0]

    def operator_logs(self):
        """By pod, also of those that are gone."""
        self._hold_operator_logs()
        return {pod: path.read_text() for pod, path in self._operator_logs.items()}

    def save_logs(self):
        for child in self.control_plane.processes.children:
            shutil.copy(child.log_path, self.out / f"{child.name}.log")
        for pod, text in self.operator_logs().items():
            (self.out / f"{pod}.log").write_text(text)
        changes = (json.dumps(change) for change in self.narrator.history[:])
        (self.out / "objects.log").write_text("\n".join(changes))

    def _hold_operator_logs(self):
        """The kubelet removes a deleted pod's log, so keep a second link to it."""
        for log in Path("/var/log/pods").glob(f"{OPERATOR_NAMESPACE}_*/*/0.log"):
            pod = log.parents[1].name.split("_")[1]
            if pod not in self._operator_logs:
                self._operator_logs[pod] = Path("/var/log", pod)
                self._operator_logs[pod].hardlink_to(log)

    def _run(self, name, command, arguments, check=True):
        self.say(f"$ {name} {' '.join(map(str, arguments))}")
        command = [*command, *arguments, f"--kubeconfig={self.cluster.kubeconfig}"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout
