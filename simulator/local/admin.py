"""A blocking client that addresses objects by kind, as an admin with kubectl does."""

import base64
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import urllib3
import yaml

Object = dict[str, Any]
Objects = list[Object]

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Refused(Exception):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class _Resource(NamedTuple):
    prefix: str
    plural: str
    namespaced: bool


class Admin:
    def __init__(self, kubeconfig: Path) -> None:
        cluster, user = _current(yaml.safe_load(kubeconfig.read_text()))
        self._server = cluster["server"]
        self._headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        self._pool = urllib3.PoolManager(
            ssl_context=_tls(cluster, user), maxsize=8, retries=False, timeout=120
        )
        self._resources: dict[str, _Resource] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Object:
        response = self._pool.request(
            method,
            self._server + path,
            body=None if body is None else orjson.dumps(body),
            headers={"Content-Type": "application/json", **self._headers, **(headers or {})},
        )
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer: Object = (
            orjson.loads(response.data) if is_json else {"message": response.data.decode()}
        )
        if response.status >= 400:
            raise Refused(response.status, answer.get("message", ""))
        return answer

    def answers(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except (Refused, urllib3.exceptions.HTTPError):
            return False
        return True

    def serves(self, kind: str) -> bool:
        if kind not in self._resources:
            self._discover()
        return kind in self._resources

    def path(self, kind: str, name: str = "", namespace: str | None = "default") -> str:
        if not self.serves(kind):
            raise Refused(404, f"the server has no kind {kind}")
        prefix, plural, namespaced = self._resources[kind]
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{prefix}{scope}/{plural}/{name}".rstrip("/")

    def create(self, manifest: Object) -> Object:
        namespace = manifest["metadata"].get("namespace", "default")
        path = self.path(manifest["kind"], namespace=namespace)
        return self.request("POST", f"{path}?fieldValidation=Strict", manifest)

    def apply(self, manifest: Object) -> Object:
        metadata = manifest["metadata"]
        path = self.path(manifest["kind"], metadata["name"], metadata.get("namespace", "default"))
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return self.request("PATCH", f"{path}?fieldManager=admin&force=true", manifest, headers)

    def get(self, kind: str, name: str, namespace: str = "default") -> Object:
        return self.request("GET", self.path(kind, name, namespace))

    def list(self, kind: str, namespace: str | None = None, selector: str = "") -> Objects:
        path = self.path(kind, namespace=namespace)
        items: Objects = self.request("GET", f"{path}?labelSelector={selector}")["items"]
        return items

    def patch(
        self, kind: str, name: str, patch: Object, namespace: str = "default", subresource: str = ""
    ) -> Object:
        """A merge patch; for a pod a strategic one, so that containers merge by name."""
        path = f"{self.path(kind, name, namespace)}/{subresource}".rstrip("/")
        style = "strategic-merge" if kind == "Pod" else "merge"
        return self.request(
            "PATCH", path, patch, {"Content-Type": f"application/{style}-patch+json"}
        )

    def delete(
        self, kind: str, name: str, namespace: str = "default", grace_seconds: int | None = None
    ) -> None:
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace_seconds}
        self.request("DELETE", self.path(kind, name, namespace), options)

    def _discover(self) -> None:
        for root in ("/api", "/apis"):  # the core group first: two groups have a kind Event
            for group in self.request("GET", root, headers={"Accept": _DISCOVERY})["items"]:
                for version in group["versions"]:
                    parts = (root, group["metadata"].get("name"), version["version"])
                    prefix = "/".join(filter(None, parts))
                    for each in version.get("resources", ()):
                        found = _Resource(prefix, each["resource"], each["scope"] == "Namespaced")
                        self._resources.setdefault(each["responseKind"]["kind"], found)


def _current(config: Object) -> tuple[Object, Object]:
    def named(section: str, name: str) -> Any:
        return next(each[section] for each in config[f"{section}s"] if each["name"] == name)

    context = named("context", config["current-context"])
    return named("cluster", context["cluster"]), named("user", context["user"])


def _tls(cluster: Object, user: Object) -> ssl.SSLContext:
    """Covers the kubeconfigs of the local control plane and of kind."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if "certificate-authority" in cluster:
        context.load_verify_locations(cluster["certificate-authority"])
    else:
        authority = base64.b64decode(cluster["certificate-authority-data"])
        context.load_verify_locations(cadata=authority.decode())
    if "client-key-data" in user:
        with tempfile.NamedTemporaryFile() as chain:
            chain.write(base64.b64decode(user["client-certificate-data"]))
            chain.write(base64.b64decode(user["client-key-data"]))
            chain.flush()
            context.load_cert_chain(chain.name)
    return context
