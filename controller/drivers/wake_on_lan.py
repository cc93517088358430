"""For machines without a BMC: a magic packet wakes them, and a pod shuts them down."""

import asyncio
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from controller.api.driver import WAKE_ON_LAN_PORT, ShutdownPod, host_and_port
from controller.drivers.base import CallRefused, Driver, PowerStatus, failure_for
from controller.kube.client import Api, ApiError
from controller.kube.resources import PODS, Raw

POD_PREFIX = "wattshed-shutdown-"
DIGEST_CHARACTERS = 16
_POD_KEY = re.compile(f"[^/]+/{POD_PREFIX}[0-9a-f]{{{DIGEST_CHARACTERS}}}")
POD_DEADLINE_SECONDS = 300
# A kubelet may start the pod again after the next boot, which must not shut the node down too.
ONLY_THIS_BOOT = 'test "$(cat /proc/sys/kernel/random/boot_id)" = "$BOOT_ID" && exec "$@"'


def is_shutdown_pod(key: str) -> bool:
    """A node goes off under such a pod, so a name that only begins the same does not count."""
    return _POD_KEY.fullmatch(key) is not None


class WakeOnLan(Driver):
    def __init__(
        self, api: Api, node: str, boot_id: str, mac: str, broadcast: str, pod: ShutdownPod
    ) -> None:
        self._api, self._node, self._boot_id, self._pod = api, node, boot_id, pod
        self._mac, self._broadcast = mac, broadcast
        digest = hashlib.sha256(f"{node} {boot_id}".encode()).hexdigest()
        self._name = POD_PREFIX + digest[:DIGEST_CHARACTERS]

    async def read(self) -> PowerStatus:
        return PowerStatus(powered=None)

    async def power_on(self) -> None:
        try:
            await asyncio.to_thread(self._sender())
        except (OSError, UnicodeError) as error:
            raise CallRefused(f"cannot send a magic packet to {self._broadcast}: {error}") from None

    async def shut_down(self) -> None:
        await self._create_pod("")

    async def withdraw(self) -> None:
        # With no grace period, since a kubelet that is off never confirms a deletion.
        path = PODS.path(f"{self._pod.namespace}/{self._name}")
        with suppress(ApiError):  # the pod expires by itself, and acts during one boot only
            await self._api.delete(path, {"gracePeriodSeconds": 0})

    async def check(self) -> PowerStatus:
        self._sender()
        await self._create_pod("?dryRun=All")
        return await self.read()

    def _sender(self) -> Callable[[], None]:
        try:
            from wakeonlan import wake
        except ImportError:
            raise CallRefused("wakeonlan is missing; install wattshed[drivers]") from None
        host, port = host_and_port(self._broadcast, WAKE_ON_LAN_PORT)
        return partial(wake, self._mac, host=host, port=port)

    async def _create_pod(self, query: str) -> None:
        if not self._boot_id:
            raise CallRefused("its kubelet reports no boot ID, which the shutdown pod needs")
        try:
            await self._api.create(PODS.path(f"{self._pod.namespace}/") + query, self._manifest())
        except ApiError as error:
            if not error.conflict:
                failure = failure_for(error.status)
                raise failure(f"cannot create the shutdown pod: {error}") from error

    def _manifest(self) -> Raw:
        # Kubernetes expands $(NAME) in a command and in a value, and reads $$ as $.
        words = ["sh", "-c", ONLY_THIS_BOOT, "shutdown", *self._pod.command]
        container = {
            "name": "shutdown",
            "image": self._pod.image,
            "command": [word.replace("$", "$$") for word in words],
            "env": [{"name": "BOOT_ID", "value": self._boot_id.replace("$", "$$")}],
            "securityContext": {"privileged": True, "runAsUser": 0},
        }
        return {
            "metadata": {
                "name": self._name,
                "labels": {"app.kubernetes.io/name": "wattshed-shutdown"},
            },
            "spec": {
                "nodeName": self._node,
                "hostPID": True,
                "restartPolicy": "Never",
                "activeDeadlineSeconds": POD_DEADLINE_SECONDS,
                "automountServiceAccountToken": False,
                "tolerations": [{"operator": "Exists"}],
                "containers": [container],
            },
        }
