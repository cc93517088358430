"""Switching through a BareMetalHost's `spec.online`, since Metal3 undoes any other switch."""

from controller.drivers.base import CallRefused, Driver, PowerStatus, failure_for
from controller.kube.client import Api, ApiError
from controller.kube.resources import Raw, Resource

HOSTS = Resource("metal3.io/v1alpha1", "baremetalhosts", "BareMetalHost")
IN_SERVICE = ("provisioned", "externally provisioned")
UNMANAGED_ANNOTATIONS = ("baremetalhost.metal3.io/paused", "baremetalhost.metal3.io/detached")


class Metal3(Driver):
    """A host has no system UUID, so its own UID stands in: that is what its Node refers to."""

    def __init__(self, api: Api, host: str) -> None:
        self._api, self._path, self._name = api, HOSTS.path(host), f"BareMetalHost {host}"

    async def read(self) -> PowerStatus:
        return _status(await self._host())

    async def power_on(self) -> None:
        await self._set_online(True)

    async def shut_down(self) -> None:
        await self.check()
        await self._set_online(False)

    async def withdraw(self) -> None:
        """Or Metal3 would stop the node later, when it has pods again."""
        host = await self._api.find(self._path)
        if host and _status(host).powered and _status(host).off_pending:
            await self._set_online(True)

    async def check(self) -> PowerStatus:
        host = await self._host()
        if problem := _why_not_powered_off(host):
            raise CallRefused(f"{self._name} {problem}")
        await self._set_online(host["spec"].get("online", False), "?dryRun=All")
        return _status(host)

    async def _host(self) -> Raw:
        try:
            host = await self._api.get(self._path)
        except ApiError as error:
            raise failure_for(error.status)(f"cannot read {self._name}: {error}") from error
        for key in UNMANAGED_ANNOTATIONS:  # its status is out of date, and its spec is ignored
            if key in (host["metadata"].get("annotations") or {}):
                raise CallRefused(f"{self._name} is annotated {key}")
        return host

    async def _set_online(self, online: bool, query: str = "") -> None:
        try:
            await self._api.patch(self._path + query, {"spec": {"online": online}})
        except ApiError as error:
            raise failure_for(error.status)(f"cannot switch {self._name}: {error}") from error


def _status(host: Raw) -> PowerStatus:
    powered = bool((host.get("status") or {}).get("poweredOn"))
    return PowerStatus(powered, host["metadata"]["uid"], off_pending=not host["spec"].get("online"))


def _why_not_powered_off(host: Raw) -> str | None:
    status = host.get("status") or {}
    state = (status.get("provisioning") or {}).get("state")
    if state not in IN_SERVICE:
        return f"is not provisioned, but {state or 'new'}"
    if host["spec"].get("disablePowerOff"):
        return "has spec.disablePowerOff"
    if status.get("errorCount"):  # Metal3 would skip the shutdown and cut the power
        return f"reports a {status.get('errorType') or 'failure'}"
    return None
