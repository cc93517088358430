"""Any switch behind a small HTTP service: a PDU, a smart plug, a hypervisor."""

from urllib.parse import quote

from controller.api.driver import DriverSpec
from controller.drivers.base import (
    CallRefused,
    CapUnsupported,
    Document,
    DriverError,
    HttpDriver,
    PowerCap,
    PowerStatus,
    capping,
    positive,
)
from controller.kube.secrets import Secrets
from controller.outbound import CONSENT_KEY


async def webhook_token(secrets: Secrets, spec: DriverSpec, name: str) -> str:
    """A Secret that names the one address it is for, as a forecast's does, goes nowhere else."""
    url = (spec.url or "").rstrip("/")
    if (await secrets.read(name)).get(CONSENT_KEY, url).strip().rstrip("/") != url:
        raise CallRefused(f"Secret {secrets.namespace}/{name} has a {CONSENT_KEY} other than {url}")
    token = await secrets.value(name, "token")
    if not token.isprintable():
        raise CallRefused("the token holds a line break or another control character")
    return token


class Webhook(HttpDriver):
    def __init__(self, spec: DriverSpec, node: str, token: str | None = None) -> None:
        super().__init__(spec, node, {"Authorization": f"Bearer {token}"} if token else {})
        self._url = f"{(spec.url or '').rstrip('/')}/{quote(node, safe='')}"

    async def read(self) -> PowerStatus:
        reply = await self._get(self._url)
        power, uuid = str(reply.get("power")).lower(), reply.get("uuid")
        if power not in ("on", "off"):
            raise DriverError(f'GET {self._url} must answer {{"power": "on"}} or "off"')
        return PowerStatus(power == "on", str(uuid) if uuid else None)

    async def power_on(self) -> None:
        await self._send("PUT", self._url, {"power": "on"})

    async def shut_down(self) -> None:
        await self._send("PUT", self._url, {"power": "off"})

    async def read_cap(self) -> PowerCap:
        with capping():
            reply = await self._get(f"{self._url}/cap")
        watts = positive(reply.get("watts"))
        if watts is None and reply.get("watts", "missing") is not None:
            raise CapUnsupported(f'GET {self._url}/cap must answer {{"watts": 220}} or null')
        return PowerCap(watts, {"watts": watts})

    async def write_cap(self, cap: int | Document) -> None:
        watts = positive(cap.get("watts")) if isinstance(cap, dict) else cap
        with capping():
            await self._send("PUT", f"{self._url}/cap", {"watts": watts})
