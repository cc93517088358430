"""Real etcd, kube-apiserver and kube-controller-manager on free loopback ports."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from simulator.local import credentials
from simulator.local.admin import Admin
from simulator.local.binaries import Binaries
from simulator.local.processes import LOOPBACK, Child, Processes, free_ports

# The default of 20 to 50 requests a second suits a shared cluster, not a day in two minutes.
UNTHROTTLED = ("--kube-api-qps=5000", "--kube-api-burst=5000")


class ControlPlane:
    """Use as a context manager. A flag given here overrides the one that is set by default.

    `address` is the API server's host and port, for a caller with a network namespace of its own.
    """

    def __init__(
        self,
        binaries: Binaries | None = None,
        *,
        address: tuple[str, int] | None = None,
        apiserver_flags: Sequence[str] = (),
        controller_flags: Sequence[str] = (),
    ) -> None:
        self.binaries = binaries or Binaries()
        self._address = address
        self._apiserver_flags = apiserver_flags
        self._controller_flags = controller_flags

    def __enter__(self) -> Self:
        self.binaries.path("kube-apiserver")  # fetch first: a download may outlast a free port
        self.processes = Processes()
        try:
            self._start()
        except BaseException:
            self.processes.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def kubeconfig_for(self, name: str, token: str) -> Path:
        path = self.folder / f"{name}.kubeconfig"
        return credentials.write_kubeconfig(path, self.server, self.certificate, token)

    def start_apiserver(self) -> None:
        """Also brings it back, with its data, after `apiserver.kill()`."""
        self.apiserver = self._run(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self._host}",
            f"--advertise-address={self._host}",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.folder / 'tls.key'}",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--service-account-issuer={self.server}",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            # A node that is created Ready would otherwise be tainted for its first moments.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--allow-privileged=true",
            "--enable-priority-and-fairness=false",
            *self._admission_policy_flags(),
            *self._apiserver_flags,
        )
        self.apiserver.wait_until(lambda: self.admin.answers("/readyz"))

    def start_scheduler(self) -> Child:
        return self._run("kube-scheduler", *self._client_flags(), *UNTHROTTLED)

    def _start(self) -> None:
        self.folder = self.processes.folder
        api_port, etcd_port, peer_port = free_ports(3)
        self._host, self._port = self._address or (LOOPBACK, api_port)
        self.server = f"https://{self._host}:{self._port}"
        self.etcd_url = f"http://{LOOPBACK}:{etcd_port}"
        self._write_credentials()
        self.admin = Admin(self.kubeconfig)
        self._start_etcd(peer_url=f"http://{LOOPBACK}:{peer_port}")
        self.start_apiserver()
        self._start_controllers()

    def _write_credentials(self) -> None:
        self.certificate = self.folder / "tls.crt"
        credentials.write_key(self.folder / "accounts.key")
        key = credentials.write_key(self.folder / "tls.key")
        credentials.write_certificate(self.certificate, key, self._host)
        self.token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.kubeconfig_for("admin", self.token)

    def _start_etcd(self, peer_url: str) -> None:
        self.etcd = self._run(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        )

    def _start_controllers(self) -> None:
        self.controllers = self._run(
            "kube-controller-manager",
            *self._client_flags(),
            *UNTHROTTLED,
            f"--service-account-private-key-file={self.folder / 'accounts.key'}",
            f"--root-ca-file={self.certificate}",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",
            "--node-monitor-period=500ms",  # so that taints follow a boot of a second or two
            *self._controller_flags,
        )
        # No pod is admitted until this account exists.
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self.controllers.wait_until(lambda: self.admin.answers(account))

    def _admission_policy_flags(self) -> list[str]:
        """MutatingAdmissionPolicy is beta, and off by default, in 1.34 and 1.35."""
        minor = self.binaries.minor_version()
        if minor not in (34, 35):
            return []
        return [
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ]

    def _client_flags(self) -> list[str]:
        return [f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"]

    def _run(self, program: str, *flags: str) -> Child:
        return self.processes.start(program, [self.binaries.path(program), *flags])
