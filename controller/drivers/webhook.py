"""Any switch behind a small HTTP service: a PDU, a smart plug, a hypervisor."""

from urllib.parse import quote

from controller.api.driver import DriverSpec
from controller.drivers.base import Driver, DriverError, PowerStatus, Refused
from controller.drivers.http import JsonService
from controller.kube.secrets import Secrets
from controller.outbound import CONSENT_KEY


async def webhook_token(secrets: Secrets, spec: DriverSpec) -> str | None:
    """A Secret that names the one address it is for, as a forecast's does, goes nowhere else."""
    if spec.secret_ref is None:
        return None
    name, url = spec.secret_ref.name, (spec.url or "").rstrip("/")
    if (await secrets.read(name)).get(CONSENT_KEY, url).strip().rstrip("/") != url:
        raise Refused(f"Secret {secrets.namespace}/{name} has a {CONSENT_KEY} other than {url}")
    return await secrets.value(name, "token")


class Webhook(Driver):
    def __init__(self, spec: DriverSpec, node: str, token: str | None) -> None:
        self._service = JsonService(spec, None if token is None else f"Bearer {token}")
        self._url = f"{(spec.url or '').rstrip('/')}/{quote(node, safe='')}"

    async def read(self) -> PowerStatus:
        reply = await self._service.get(self._url)
        power, uuid = str(reply.get("power")).lower(), reply.get("uuid")
        if power not in ("on", "off"):
            raise DriverError(f'GET {self._url} must answer {{"power": "on"}} or "off"')
        return PowerStatus(power == "on", str(uuid) if uuid else None)

    async def power_on(self) -> None:
        await self._service.send("PUT", self._url, {"power": "on"})

    async def shut_down(self) -> None:
        await self._service.send("PUT", self._url, {"power": "off"})
